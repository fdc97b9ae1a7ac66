/** Every bound of the extension. */

export const START_TIMEOUT_MS = 60_000;
export const STOP_TIMEOUT_MS = 4_000;
/** How long a server may take to say what it is running, before it counts as hung. */
export const HUNG_AFTER_MS = 10_000;
/** A server that ends this often within the period is not started again unasked. */
export const MOST_CRASHES = 3;
export const CRASH_PERIOD_MS = 60_000;
/** How often to look for a server that is not installed, and for the end of a background command. */
export const POLL_MS = 1_000;

export const THREADS_PER_PAGE = 200;
export const SEARCH_HITS = 50;
export const RELOAD_DELAY_MS = 50;
export const SEARCH_DELAY_MS = 150;
export const TITLE_CHARS = 60;
export const TAB_CHARS = 32;
export const FILES_IN_DIALOG = 12;
export const SUMMARY_CHARS_IN_DIALOG = 400;
export const COMPARISONS_LISTED = 100;
/** The server's bound for the tries of one prompt. */
export const MOST_TRIES = 16;
export const HUNK_LINES_IN_DIALOG = 15;
/** Of the versions of files that open diffs and merges show. */
export const HELD_BYTES = 128 * 2 ** 20;
/** VS Code's diff editor leaves out a larger file. */
export const COMPARED_BYTES = 50 * 2 ** 20;

export const TURNS_PER_PAGE = 20;
export const PAGES_SHOWN = 4;
export const OUTPUT_CHARS = 64_000;
export const DIFF_LINES = 2_000;
export const HIGHLIGHTED_CHARS = 20_000;
export const MOST_NOTICES = 50;
export const FILES_OFFERED = 8;
/** An approval takes no answer until it has been on screen this long. */
export const APPROVAL_DELAY_MS = 700;
/** After this long without a word from the model, the chat says so. */
export const SILENCE_MS = 20_000;
/** The server's bound for one image, and what its largest message can hold of them. */
export const IMAGE_BYTES = 20 * 2 ** 20;
export const ATTACHED_BYTES = 45 * 2 ** 20;
