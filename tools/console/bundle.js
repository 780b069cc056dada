// Bundles the libraries into service/console/static/vendor/, with their licences.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const OUT = "../../service/console/static/vendor";
const ICONS = `Activity ArrowDown ArrowLeft ArrowRight ArrowUp Ban Bell BookOpen Box Braces
  CalendarClock Check ChevronDown ChevronLeft ChevronRight CircleAlert CircleCheck CircleDashed
  CirclePause CircleX Clock Code Copy Database Download Ellipsis ExternalLink Eye File FileText
  FlaskConical Folder Funnel Gauge GitBranch Globe HardDrive History Inbox Info KeyRound
  LayoutGrid Link ListChecks LoaderCircle Lock LogOut Mail MailWarning Maximize Minus Monitor Moon
  Pause Pencil Play Plug Plus Radio RefreshCw Repeat RotateCcw Save ScrollText Search Server
  ShieldCheck SkipForward Square Sun Table Terminal Trash2 TriangleAlert Upload User Waves Webhook
  Workflow X Zap`;

const ENTRIES = {
  preact: `
    import htm from "htm";
    import { h } from "preact";
    export const html = htm.bind(h);
    export { h, render, Fragment } from "preact";
    export * from "preact/hooks";`,
  icons: `export { ${ICONS.split(/\s+/).join(", ")} } from "lucide";`,
  dagre: `export { Graph, layout } from "@dagrejs/dagre";`,
  uplot: `import "uplot/dist/uPlot.min.css"; export { default } from "uplot";`,
  codemirror: `
    export { Compartment, EditorState, Prec } from "@codemirror/state";
    export { EditorView, drawSelection, highlightActiveLine, highlightActiveLineGutter,
      highlightSpecialChars, hoverTooltip, keymap, lineNumbers, placeholder } from "@codemirror/view";
    export { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
    export { bracketMatching, ensureSyntaxTree, indentOnInput, syntaxHighlighting,
      syntaxTree } from "@codemirror/language";
    export { acceptCompletion, autocompletion, closeBrackets, snippetCompletion,
      startCompletion } from "@codemirror/autocomplete";
    export { forceLinting, lintGutter, linter, lintKeymap, setDiagnostics } from "@codemirror/lint";
    export { searchKeymap } from "@codemirror/search";
    export { unifiedMergeView } from "@codemirror/merge";
    export { json } from "@codemirror/lang-json";
    export { python } from "@codemirror/lang-python";
    export { MySQL, PostgreSQL, sql } from "@codemirror/lang-sql";
    export { yaml } from "@codemirror/lang-yaml";
    export { classHighlighter } from "@lezer/highlight";`,
};

const packages = new Set();
for (const [name, contents] of Object.entries(ENTRIES)) {
  const { metafile } = await build({
    stdin: { contents, resolveDir: "." },
    outfile: `${OUT}/${name}.js`,
    bundle: true,
    format: "esm",
    minify: true,
    legalComments: "none",
    metafile: true,
  });
  for (const input of Object.keys(metafile.inputs)) {
    packages.add(input.match(/^node_modules\/(@[^/]+\/)?[^/]+/)?.[0]);
  }
}

const licences = [...packages].filter(Boolean).sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  return `==== ${name} ${version} ====\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
});
writeFileSync(`${OUT}/LICENSES.txt`, licences.join("\n"));
