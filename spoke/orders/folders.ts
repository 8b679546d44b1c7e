/** Relative to the spoke's directory. Deployed pipelines may read these two, and nothing else there. */
export const orderFolders = { inbox: "inbox", carried: "carried" };
