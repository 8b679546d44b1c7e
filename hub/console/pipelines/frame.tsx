import type { FC, PropsWithChildren } from "hono/jsx";
import { deployRoute } from "../../fleet/orders/routes.js";
import { assets, Choices } from "../layout.js";
import { link, type Page } from "../visit.js";

export const EditorScript: FC = () => <script type="module" src={assets.url("pipeline.js")} />;

/** A token that is limited to some spokes cannot list deploys, and may still ask where its columns come from. */
export const PipelinesHeading: FC<PropsWithChildren<{ c: Page; tab: string }>> = ({ c, tab, children }) => {
  const tabs = Object.entries({ Pipelines: link("/pipelines"), "Column origins": link("/origins") })
    .filter(([label]) => label !== "Pipelines" || c.var.client.may("GET", deployRoute))
    .map(([label, href]) => ({ label, href, current: label === tab }));
  return (
    <div class="row">
      <h1>Pipelines</h1>
      {children}
      <span class="push" />
      <Choices label="Pipelines" class="segments" of={tabs} />
    </div>
  );
};
