import type { SigningKey } from "../../protocol/crypto.js";

/** Who sends, and to whom. A rotation changes the secret and the hub's keys in place. */
export interface Identity {
  spoke: string;
  secret: string;
  /** Unset only toward an Arc hub that asks for none. */
  token: string | undefined;
  key: SigningKey;
  /** Opens what the hub encrypts to this sender. */
  box: { publicKey: Buffer; secretKey: Buffer };
  hub: {
    id: string;
    url: string;
    protocol: "hubward" | "arc";
    /** Empty toward an Arc hub, as is `sealKey`. */
    publicKey: string;
    sealKey: string;
    /** PEM certificates to trust. */
    ca: string | undefined;
  };
}
