/** The page of a chat, or of some tries. It holds no text of a thread's: the script gets that as data. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";

export function pageHtml(webview: vscode.Webview, assets: vscode.Uri, script = "chat.js"): string {
  const nonce = randomUUID();
  const address = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(assets, name));
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    `font-src ${webview.cspSource}`,
    "img-src data:", // what the user attached; no address is ever fetched
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'", // so that no string can ever be parsed as HTML
  ];
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <link rel="stylesheet" href="${address("style.css")}">
  </head>
  <body><div id="chat"></div><script nonce="${nonce}" src="${address(script)}"></script></body>
</html>`;
}
