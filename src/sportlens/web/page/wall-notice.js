// The wall's error bar. It shows why the server cannot be asked, or else why the latest action failed.
import { Lost, notice } from "./common.js";

const READING_MS = 10_000;
let connection = "", action = null;

const show = () => notice(connection || (action?.message ?? ""));

// This is called after each poll. An action's failure goes once it has been read, or its cause is over.
export function setConnectionProblem(text) {
  if (!text && action && Date.now() >= action.until) action = null;
  connection = text;
  show();
}

export const attempt = (act) => async (...given) => {
  action = null;
  show();
  try {
    await act(...given);
  } catch (error) {
    action = { message: error.message, until: Date.now() + (error instanceof Lost ? 0 : READING_MS) };
    show();
  }
};
