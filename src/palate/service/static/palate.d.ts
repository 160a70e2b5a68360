// Types for palate.js and palate.mjs.

export type Id = string | number;
export type Token = string | (() => string | Promise<string>);

export interface Options {
  key?: string;
  /** The service. By default, where the script came from. */
  url?: string | URL;
  user?: Id | null;
  token?: Token;
  /** If false, nothing is kept in the browser until `setConsent(true)`. */
  consent?: boolean;
  /** Milliseconds for each call; 5,000 by default. */
  timeout?: number;
  /** Told of each failure of `show`, `page` and `more`. */
  onError?: (error: PalateError) => void;
}

export interface PalateError extends Error {
  status?: number;
  field?: string | null;
}

export interface Request {
  k?: number;
  placement?: string;
  query?: string;
  of?: string;
  window?: "1h" | "24h" | "7d" | "30d";
  candidates?: Id[];
  exclude?: Id[];
  where?: Record<string, unknown>;
  context?: { item?: Id | Id[]; [name: string]: unknown };
  diversity?: number;
  cap?: Record<string, number>;
  explain?: boolean;
  after?: string;
  fields?: string[];
}

export interface Entry {
  item: string;
  fields?: Record<string, unknown>;
  reasons?: { kind: string; text: string; items?: string[]; attribute?: string; value?: string }[];
}

export interface Slate {
  /** Null if the store could not be written. */
  slate: string | null;
  items: Entry[];
  personalised: boolean;
}

export type Card = (entry: Entry) => Element;

export interface Details {
  kind?: string;
  rating?: number;
  count?: number;
  duration?: number;
  context?: Record<string, unknown>;
}

export class Palate {
  constructor(options?: Options);
  readonly user: string;
  show(element: Element | null, request?: Request & { card?: Card }): Promise<Slate | null>;
  page(shelves: (Request & { element: Element; card?: Card })[], common?: Request): Promise<(Slate | null)[] | null>;
  more(element: Element): Promise<Slate | null>;
  recommend(request?: Request): Promise<Slate>;
  render(element: Element, slate: Slate, card?: Card): Slate;
  click(slate: Slate, item: Id): Promise<unknown>;
  record(item: Id, details?: Details): Promise<unknown>;
  call<Answer = unknown>(route: string, body: object): Promise<Answer>;
  signIn(user: Id, token: Token): Promise<void>;
  signOut(): void;
  setConsent(isGiven: boolean): void;
}

export default Palate;

declare global {
  interface Window {
    Palate: typeof Palate;
    palateReady?: { push(waiting: (constructor: typeof Palate) => void): unknown };
  }
}
