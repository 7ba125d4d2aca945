import { TextDecoder, TextEncoder } from "@exodus/bytes/encoding-lite.js";
import { provide } from "../globals.js";

provide({ TextDecoder, TextEncoder });
