import { type ComponentProps, useId } from "react";
import { useGet } from "../api/queries";
import { Input } from "../ui/Fields";

/** Those that `reinsman run` would choose, in its order. */
const USUAL_MODELS = [
  "claude-sonnet-5-5",
  "openai/gpt-6.1-sol",
  "gemini/gemini-3.8-flash",
  "bedrock/global.anthropic.claude-sonnet-5-5",
];

/** The models that the server has a key for. */
export function useModels() {
  return useGet<{ data: { id: string }[] }>("/models", { limit: 1000 });
}

export function firstChoice(models: { id: string }[]) {
  return USUAL_MODELS.find((usual) => models.some(({ id }) => id === usual)) ?? models[0]?.id ?? "";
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
      <Input label="Model" name="model" list={list} required hint={models?.length === 0 && remedy} {...props} />
      <datalist id={list}>
        {models?.map(({ id }) => (
          <option key={id} value={id} />
        ))}
      </datalist>
    </>
  );
}
