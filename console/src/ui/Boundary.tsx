import { Component, type ReactNode } from "react";
import { Problem } from "./States";

/** Keeps a part that cannot be drawn from taking the page with it. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    const { error } = this.state;
    return error ? <Problem error={new Error(`This cannot be shown: ${error.message}`)} /> : this.props.children;
  }
}
