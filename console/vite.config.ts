import { defineConfig } from "vite";

export default defineConfig({
  base: "/console/",
  server: { proxy: { "/v1": "http://127.0.0.1:7346" } },
  build: {
    // The server embeds these files by name, and tells their versions apart by ETag.
    outDir: "../crates/server/console",
    emptyOutDir: true,
    rolldownOptions: {
      output: { entryFileNames: "console.js", assetFileNames: "console[extname]" },
      checks: { moduleLevelDirective: false },
    },
    license: { fileName: "licenses.txt" },
    target: ["chrome123", "firefox128", "safari17.5"],
    modulePreload: false,
    chunkSizeWarningLimit: 700,
  },
});
