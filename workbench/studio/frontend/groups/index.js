import prove from "./prove.jsx";
import run from "./run.jsx";
import write from "./write.jsx";

export const GROUPS = [write, prove, run];
