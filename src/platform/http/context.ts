import type { IncomingMessage, ServerResponse } from "node:http";
import type { Context } from "hono";
import type { Caller } from "../auth/caller.js";

export interface ApiEnv {
  /** Absent when a test calls the app with no server. */
  Bindings: {
    incoming?: IncomingMessage;
    outgoing?: ServerResponse;
    /** It came by the node's own Unix socket. */
    local?: boolean;
    /** A page of this node made the request, for the visitor whose connection `incoming` is. */
    forwarded?: { caller?: Caller };
  };
}

export type ApiContext = Context<ApiEnv>;
