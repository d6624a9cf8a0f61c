// Keeps what a tab must not lose when it is reloaded. Each table has a memory of its own.
export class TabMemory {
  #table;

  constructor(table) { this.#table = table; }

  get(name, otherwise) {
    return JSON.parse(sessionStorage.getItem(`${name} ${this.#table}`)) ?? otherwise;
  }

  set(name, value) {
    try {
      sessionStorage.setItem(`${name} ${this.#table}`, JSON.stringify(value));
    } catch {
      // The storage is full. The page works on, and an outdated value must not come back.
      sessionStorage.removeItem(`${name} ${this.#table}`);
    }
  }
}
