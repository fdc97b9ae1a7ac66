/** Serves what a chat's page asks for. */

import { resolve } from "node:path";
import * as vscode from "vscode";
import type { Thread } from "@protocol";
import { showTurns } from "../changes/diffs";
import { rewind } from "../changes/undo";
import { TURNS_PER_PAGE } from "../limits";
import { type Call, isRefusal } from "../server/connection";
import { fork } from "../threads/forking";
import { readEntry } from "../threads/listing";
import { type Actions, PAGE_COMMANDS } from "./bridge";
import type { Session } from "./session";
import type { Usages } from "./usages";

export interface Surroundings {
  call: Call;
  usages: Usages;
  open(threadId: string): Session;
}

export function actionsFor(session: Session, { call, usages, open }: Surroundings): Actions {
  function threadId(): string {
    if (session.threadId) return session.threadId;
    throw new Error("Send a message first.");
  }

  async function thread(): Promise<Thread> {
    return (await readEntry(call, threadId())).thread;
  }

  async function sendIn(target: Session, text: string): Promise<boolean> {
    target.set({ notice: null });
    try {
      await target.send(text);
      return true;
    } catch (error) {
      target.report(error);
      return false;
    }
  }

  return {
    ready: () => session.repeat(),
    dismiss: () => session.set({ notice: null }),
    answer: (id, decision) => session.answer(id, decision),
    send: (text) => sendIn(session, text),
    showDiff: async (turnId) => showTurns(call, await thread(), turnId),
    rewind: async (turnId) => rewind(call, await thread(), turnId),

    async turns(sortDirection, cursor) {
      const params = { threadId: threadId(), sortDirection, cursor, limit: TURNS_PER_PAGE };
      const page = await call("thread/turns/list", { ...params, itemsView: "full" });
      if (sortDirection === "desc" && !cursor && !session.state.subscribed) {
        session.set({ usage: usages.at(params.threadId, page.data[0]?.id) });
      }
      return page;
    },

    async checkpoint(checkpointId) {
      const params = { threadId: threadId(), checkpointId };
      try {
        return (await call("thread/checkpoint/read", params)).checkpoint;
      } catch (error) {
        if (isRefusal(error, "checkpoint-not-found")) return null;
        throw error;
      }
    },

    async stop() {
      await call("turn/interrupt", { threadId: threadId(), turnId: "" });
    },

    async chooseModel(name) {
      const options = { title: "Model", prompt: "Name any model of this thread's provider." };
      const chosen = name ?? (await vscode.window.showInputBox(options))?.trim();
      if (chosen) session.chooseModel(chosen);
    },

    async fork(choice) {
      const forkId = await fork(call, threadId(), choice);
      if (forkId) open(forkId);
    },

    async forkAndSend(text) {
      const forkId = await fork(call, threadId(), {});
      if (!forkId) return false;
      session.set({ notice: null });
      const forked = open(forkId);
      if (session.state.model) forked.chooseModel(session.state.model);
      return !text || sendIn(forked, text);
    },

    async run(command) {
      if (!PAGE_COMMANDS.includes(command)) throw new Error(`A chat cannot run ${command}.`);
      await vscode.commands.executeCommand(`threadfork.${command}`, threadId());
    },

    async openParent() {
      const parentId = session.state.thread?.forkedFromId;
      if (parentId) open(parentId);
    },

    async openFile(target) {
      const [, path = target, number] = target.match(/^(.+?)(?::|#L)(\d+)(?:[:-]L?\d+)?$/) ?? [];
      const line = Math.max(0, Number(number) - 1);
      const selection = number ? new vscode.Range(line, 0, line, 0) : undefined;
      const uri = vscode.Uri.file(resolve(session.state.thread?.cwd ?? "/", path));
      const options = { selection, viewColumn: vscode.ViewColumn.Beside };
      await vscode.commands.executeCommand("vscode.open", uri, options);
    },
  };
}
