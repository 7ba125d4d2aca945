import { deserialize, serialize } from "@ungap/structured-clone";
import { provide } from "../globals.js";

provide({ structuredClone: (value) => deserialize(serialize(value)) });
