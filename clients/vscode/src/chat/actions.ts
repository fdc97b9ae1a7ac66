/** Serves what a chat's page asks for. */

import * as vscode from "vscode";
import type { Thread, UserInput } from "@protocol";
import { showTurns } from "../changes/diffs";
import { rewind } from "../changes/undo";
import { TURNS_PER_PAGE } from "../limits";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { fork } from "../threads/forking";
import { askModel } from "../threads/picking";
import { type Actions, PAGE_COMMANDS } from "./bridge";
import { findFiles, isFile, openFile } from "./files";
import { changeGoal } from "./goals";
import type { Session } from "./session";
import { triedAgain } from "./state";

export interface Surroundings {
  call: Call;
  open(threadId: string): Session;
}

export function actionsFor(session: Session, { call, open }: Surroundings): Actions {
  const cwd = () => session.cwd ?? "/";

  function threadId(): string {
    if (session.threadId) return session.threadId;
    throw new Error("Send a message first.");
  }

  async function thread(): Promise<Thread> {
    return (await call("thread/read", { threadId: threadId() })).thread;
  }

  async function sendIn(target: Session, input: UserInput[]): Promise<boolean> {
    target.set(triedAgain(target.state));
    try {
      await target.send(input);
      return true;
    } catch (error) {
      target.report(error);
      return false;
    }
  }

  return {
    answer: (id, answer) => session.answer(id, answer),
    choosePlanning: (planning) => session.choosePlanning(planning),
    goal: (change) => changeGoal(call, session, change),
    send: (input) => sendIn(session, input),
    showDiff: async (turnId) => showTurns(call, await thread(), turnId),
    rewind: async (turnId) => rewind(call, await thread(), turnId),
    findFiles: (query) => findFiles(call, cwd(), query).catch(() => []),
    isFile: (target) => isFile(cwd(), target),
    openFile: (target) => openFile(cwd(), target),
    openThread: (id) => void open(id),
    complain: (text) => session.report(text),

    dismiss(text) {
      session.set({ notices: session.state.notices.filter((each) => each.text !== text) });
    },

    async turns(sortDirection, cursor) {
      const params = { threadId: threadId(), sortDirection, cursor, limit: TURNS_PER_PAGE };
      return call("thread/turns/list", { ...params, itemsView: "full" });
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
      if (session.state.goal?.status === "active") await changeGoal(call, session, "pause");
      await call("turn/interrupt", { threadId: threadId(), turnId: "" });
      return true;
    },

    async stopBackground(processId) {
      await call("thread/backgroundTerminals/terminate", { threadId: threadId(), processId });
      await session.listBackground();
    },

    async chooseModel(name) {
      const chosen = name ?? (await askModel());
      if (chosen) session.chooseModel(chosen);
    },

    async setKey(variable) {
      const provider = session.state.thread?.modelProvider;
      return vscode.commands.executeCommand("threadfork.setKey", provider, variable ?? undefined);
    },

    async fork(choice) {
      const forkId = await fork(call, threadId(), { ...choice, model: session.chosenModel });
      if (forkId) open(forkId);
    },

    async forkAndSend(input) {
      const forkId = await fork(call, threadId(), { model: session.chosenModel });
      if (!forkId) return false;
      session.set(triedAgain(session.state));
      const forked = open(forkId);
      return !input.length || sendIn(forked, input);
    },

    async run(command) {
      if (!PAGE_COMMANDS.includes(command)) throw new Error(`A chat cannot run ${command}.`);
      session.set(triedAgain(session.state));
      await vscode.commands.executeCommand(`threadfork.${command}`, session.threadId);
    },

    async openParent() {
      const parentId = session.state.thread?.forkedFromId;
      if (parentId) open(parentId);
    },
  };
}
