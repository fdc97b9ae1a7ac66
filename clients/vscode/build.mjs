// Bundles the extension and its pages into dist/, with the licences of all that they hold.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const shared = { bundle: true, minify: true, metafile: true, outdir: "dist", target: "es2023" };

rmSync("dist", { recursive: true, force: true });
const bundles = await Promise.all([
  build({ ...shared, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"] }),
  build({
    ...shared,
    entryPoints: {
      chat: "webview/main.tsx",
      tries: "webview/tries/main.tsx",
      style: "webview/styles/main.css",
    },
    loader: { ".ttf": "file" },
  }),
]);

const inputs = bundles.flatMap((bundle) => Object.keys(bundle.metafile.inputs));
const packages = new Set(
  inputs.flatMap((path) => path.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []),
);
const licences = ["../..", ...[...packages].sort()].flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => /^licen[cs]e/i.test(name))
    .map((name) => {
      const owner = folder.split("node_modules/").at(-1).replace("../..", "threadfork");
      return `=== ${owner} ===\n\n${readFileSync(`${folder}/${name}`, "utf8")}`;
    }),
);
writeFileSync("dist/LICENSES.txt", licences.join("\n"));
