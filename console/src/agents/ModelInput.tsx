import { type ComponentProps, useId } from "react";
import { useGet } from "../api/queries";
import { Input } from "../ui/Fields";

const USUAL_MODEL = "claude-sonnet-4-5";

/** The models that the server has a key for. */
export function useModels() {
  return useGet<{ data: { id: string }[] }>("/models", { limit: 1000 });
}

export function firstChoice(models: { id: string }[]) {
  return (models.find(({ id }) => id === USUAL_MODEL) ?? models[0])?.id ?? "";
}

export function ModelInput(props: ComponentProps<"input">) {
  const models = useModels().data?.data;
  const list = useId();
  const remedy = (
    <>
      The server has no provider's key. Start it with one, such as <code>ANTHROPIC_API_KEY</code>, or name a model that
      needs none, such as <code>ollama/qwen3</code>.
    </>
  );
  return (
    <>
      <Input label="Model" list={list} required hint={models?.length === 0 && remedy} {...props} />
      <datalist id={list}>
        {models?.map(({ id }) => (
          <option key={id} value={id} />
        ))}
      </datalist>
    </>
  );
}
