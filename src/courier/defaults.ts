/** What `init` writes to `hubward.yaml` about drives. */
export const initialBundleSettings = {};
