// Talking to the server, and building the page. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function complain(message) {
  $("problem").textContent = message;
  $("problem").hidden = !message;
}

const TOKEN = `token of ${location.pathname}`; // a proxy may show several servers, each under its own prefix
let asking = null;

function askForToken() {
  asking ??= new Promise((done) => {
    const input = Object.assign(element("input", ""), { type: "password", id: "token", required: true, pattern: "[!-~]+" });
    const hint = sessionStorage[TOKEN] ? "That was not it. Enter the server's token." : "Enter the server's token.";
    const form = element("form", "stack", element("label", "", hint), input, element("button", "main", "Continue"));
    const dialog = element("dialog", "", Object.assign(form, { method: "dialog" }));
    dialog.onclose = () => {
      sessionStorage[TOKEN] = input.validity.valid ? input.value : "";
      dialog.remove();
      asking = null;
      done();
    };
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}

export async function ask(path, options = {}) {
  for (;;) {
    const token = sessionStorage[TOKEN];
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Error("The server can't be reached.");
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const { error } = await response.json().catch(() => ({})); // a proxy's own errors are not JSON
      throw new Error(error ?? `The server answered ${response.status}.`);
    }
    if (token === sessionStorage[TOKEN]) await askForToken();
  }
}
