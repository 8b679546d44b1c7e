// The child process for recipes of the large writer.
import type { Recipe } from "../../../protocol/values/recipe.js";
import { serveParent } from "../../platform/children/serve.js";
import { largeWriter } from "./large.js";
import { followRecipe, makeRecipe } from "./recipe-work.js";

const jobs = {
  make: (files: string[]) => makeRecipe(largeWriter, files),
  follow: (recipe: Recipe, sizes: number[]) => followRecipe(largeWriter, recipe, sizes),
};
export type RecipeJobs = typeof jobs;

serveParent(jobs);
