import { CasesPanel } from "../panels/cases.jsx";
import { ComparePanel } from "../panels/compare.jsx";
import { DrillPanel } from "../panels/drill.jsx";
import { RequestPanel } from "../panels/request.jsx";
import { TunePanel } from "../panels/tune.jsx";
import css from "./prove.css";

export default {
  title: "Prove",
  // As in groups/prove.py.
  tabs: {
    request: RequestPanel,
    cases: CasesPanel,
    compare: ComparePanel,
    tune: TunePanel,
    drill: DrillPanel,
  },
  signs: [],
  css,
};
