import { useState } from "preact/hooks";
import { Segments } from "../controls.jsx";
import { AgentsPanel } from "../panels/run/agents.jsx";
import { GatewayPanel, GatewaySign } from "../panels/run/gateway.jsx";
import { InboxPanel, InboxSign } from "../panels/run/inbox.jsx";
import { TrafficPanel } from "../panels/run/traffic.jsx";
import css from "./run.css";

// As in groups/run.py.
const tabs = { gateway: GatewayPanel, traffic: TrafficPanel, inbox: InboxPanel, agents: AgentsPanel };

/** Shown alone, the gateway's panel has no tabs above it, and still leads to its traffic and its inbox. */
function WholeGroup() {
  const [tab, open] = useState("gateway");
  const titles = Object.fromEntries(Object.keys(tabs).map((name) => [name, name[0].toUpperCase() + name.slice(1)]));
  const Panel = tabs[tab];
  return (
    <div class="whole-group">
      <Segments label="Part of the gateway" value={tab} options={titles} onChange={open} />
      <div class="panes">
        <Panel open={open} />
      </div>
    </div>
  );
}

export default {
  title: "Run",
  tabs: { ...tabs, gateway: ({ open }) => (open ? <GatewayPanel open={open} /> : <WholeGroup />) },
  signs: [InboxSign, GatewaySign],
  css,
};
