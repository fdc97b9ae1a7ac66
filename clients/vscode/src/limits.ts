/** Every bound of the extension. */

export const START_TIMEOUT_MS = 60_000;
export const STOP_TIMEOUT_MS = 4_000;
/** A server that ends this often within the period is not started again unasked. */
export const MOST_CRASHES = 3;
export const CRASH_PERIOD_MS = 60_000;

export const THREADS_PER_PAGE = 200;
export const RELOAD_DELAY_MS = 50;
export const TITLE_CHARS = 60;
export const FILES_IN_DIALOG = 12;
export const HUNK_LINES_IN_DIALOG = 15;
/** Of the versions of files that open diffs and merges show. */
export const HELD_BYTES = 128 * 2 ** 20;
export const REMEMBERED_USAGES = 500;

export const TURNS_PER_PAGE = 20;
export const PAGES_SHOWN = 4;
export const OUTPUT_CHARS = 64_000;
export const DIFF_LINES = 2_000;
export const HIGHLIGHTED_CHARS = 20_000;
