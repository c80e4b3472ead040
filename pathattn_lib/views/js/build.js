// Rebuilds ../static/viewer.js, and the licences of the libraries inside it.

import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const LICENCES = { openseadragon: "LICENSE.txt", idb: "LICENSE" };

// tests/views/test_bundle.py works out the same digest, and so spots a stale bundle without Node.
const sources = readdirSync("src", { recursive: true }).filter((name) => /\.(js|css)$/.test(name));
const texts = ["build.js", "package-lock.json", ...sources.map((name) => `src/${name}`)].map(
  (path) => readFileSync(path, "utf8").replaceAll("\r\n", "\n"),
);
const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const digest = sha256(texts.map(sha256).sort().join(""));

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
  banner: {
    js: `// Built by npm run build from ../js (${digest}). Third-party terms: LICENSES.txt.`,
  },
});

const terms = Object.entries(LICENCES).map(
  ([name, file]) => `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`,
);
writeFileSync("../static/LICENSES.txt", terms.join("\n\n"));
