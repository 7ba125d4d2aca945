import { Button, Message, count, useCommand } from "../../controls.jsx";
import { usePanelState } from "../../store.js";
import { AddForm, useGateway, useSettled } from "./parts.jsx";

export function Servers() {
  const [servers, { status, are_files_read }] = [usePanelState("servers") ?? [], useGateway()];
  const names = servers.map((each) => each.name).join();
  const [command, settled] = [useCommand(names), useSettled([names])];
  return (
    <>
      <h4>Servers</h4>
      <ul class="ruled" aria-label="Servers">
        {servers.map(({ name, namespace, tools, available, given, message, can_detach, is_unwritten }) => (
          <li key={name}>
            <div class="row">
              <b class="clip">{name}</b>
              <span class="clip grow wb-muted">
                {namespace && namespace !== "default" && `in ${namespace} `}
                {given && "given by a cell here"}
                {is_unwritten && "not in the files"}
              </span>
              {tools === null ? (
                status && <span class="wb-badge wb-warn">not deployed</span>
              ) : available ? (
                <span>{count(tools, "tool")}</span>
              ) : (
                <span class="wb-badge wb-bad">unavailable</span>
              )}
              {can_detach && (
                <Button
                  kind="quiet danger"
                  off={!settled}
                  label={`Detach ${name}`}
                  onClick={() => command.run("servers.detach", { name })}
                >
                  Detach
                </Button>
              )}
            </div>
            <Message>{message}</Message>
          </li>
        ))}
        {!are_files_read && <li class="wb-muted">Those in the files are listed once the files are mended.</li>}
        {are_files_read && !servers.length && <li class="wb-warn">There is none, so no call has anywhere to go.</li>}
      </ul>
      <Message error={command.error} />
      <AddForm command="servers.attach" title="Attach a server" submit="Attach">
        {(field) => [
          field("name", "Name", { required: true }),
          field("namespace", "Namespace", { placeholder: "default" }),
          field("server", "URL or command", {
            wide: true,
            required: true,
            placeholder: "http://127.0.0.1:8090/mcp, or npx -y some-server ./data",
          }),
          field("token_variable", "Variable that holds a URL's token", {
            wide: true,
            placeholder: "None",
            hint: "The server is saved in workbench.toml. A gateway that runs gets it when you press Deploy.",
          }),
        ]}
      </AddForm>
    </>
  );
}
