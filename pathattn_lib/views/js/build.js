// Rebuilds ../static/viewer.js, and the licences of the libraries inside it.

import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const LICENCES = { openseadragon: "LICENSE.txt", idb: "LICENSE" };

await build({
  entryPoints: ["src/main.js"],
  outfile: "../static/viewer.js",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  loader: { ".css": "text" },
  // Jupyter pages have an AMD loader, which OpenSeadragon would register with.
  define: { define: "undefined" },
  legalComments: "none",
  banner: { js: "// Built from ../js by `npm run build`. Third-party terms: LICENSES.txt." },
});

const terms = Object.entries(LICENCES).map(
  ([name, file]) => `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`,
);
writeFileSync("../static/LICENSES.txt", terms.join("\n\n"));
