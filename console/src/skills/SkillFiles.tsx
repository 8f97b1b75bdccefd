import { Files, Select } from "../ui/Fields";

const SOURCES = { file: "A zip archive, or a SKILL.md alone", folder: "A folder" };

export const BLANK = { from: "file", files: [] as File[], display_name: "" };

export function bodyOf({ files, display_name }: typeof BLANK) {
  const body = new FormData();
  if (display_name.trim()) body.append("display_name", display_name.trim());
  for (const file of files) {
    // The API wants every file but an archive in a directory.
    const path = file.webkitRelativePath || (/\.md$/i.test(file.name) ? "skill/SKILL.md" : file.name);
    body.append("files", file, path);
  }
  return body;
}

export function SkillFiles({ from }: { from: string }) {
  const choice = from === "folder" ? { webkitdirectory: "" } : { accept: ".zip,.md" };
  return (
    <>
      <Select label="Upload from" name="from" options={SOURCES} />
      <Files
        key={from}
        label="Files"
        name="files"
        hint="SKILL.md begins with its name and description."
        required
        {...choice}
      />
    </>
  );
}
