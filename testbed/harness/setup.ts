// Runs before each file of `npm test`.
import { keepChildrenHere } from "./children.js";

keepChildrenHere();
