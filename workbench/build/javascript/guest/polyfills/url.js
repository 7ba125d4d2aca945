import "./encoding.js";
import { URL, URLSearchParams } from "whatwg-url";
import { provide } from "../globals.js";

provide({ URL, URLSearchParams });
