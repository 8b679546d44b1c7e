/** Where Linux and macOS mount removable drives. */
export const usualMountPoints = ["/media", "/run/media", "/mnt", "/Volumes"];

/** What `init` writes to `hubward.yaml` about drives. */
export const initialBundleSettings = { bundles: { allowed_dirs: usualMountPoints } };
