import { ApprovalsSign } from "../panels/approvals.jsx";
import { GatewayPanel, GatewaySign } from "../panels/gateway.jsx";
import css from "./run.css";

export default {
  title: "Run",
  // As in groups/run.py.
  tabs: {
    gateway: GatewayPanel,
  },
  signs: [ApprovalsSign, GatewaySign],
  css,
};
