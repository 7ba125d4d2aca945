// verifyLlmResult is used in two ways: Wanaku's guide reads `{ tag, val }`, while jco returns the text or
// throws. Each call gets the one that its author expects, told from where its result flows.
import { isFunction, keyOf } from "./syntax.js";

const BOTH_WAYS = "Either read `.tag` and `.val` from it, or use it as a string inside try/catch.";
const TAKE_TEXT = /^(JSON\.parse|String|__wanaku\.)/;

class Flow {
  tagged = false;
  asText = false;
  lost = false;
  problems = [];
  #seen = new Set();

  constructor(program, call) {
    this.program = program;
    this.#follow(call);
  }

  // `node` evaluates to the result.
  #follow(node) {
    if (this.#seen.has(node)) return;
    this.#seen.add(node);
    const parent = this.program.parentOf(node);
    switch (parent.type) {
      case "MemberExpression":
        return parent.object === node ? this.#read(parent, [parent]) : (this.asText = true);
      case "VariableDeclarator":
        return this.#bind(parent.id);
      case "AssignmentExpression":
        this.#bind(parent.left);
        return this.#follow(parent);
      case "ConditionalExpression":
        return parent.test === node || this.#follow(parent);
      case "LogicalExpression":
        return (parent.operator === "&&" && parent.left === node) || this.#follow(parent);
      case "SequenceExpression":
        return parent.expressions.at(-1) !== node || this.#follow(parent);
      case "AwaitExpression":
      case "ChainExpression":
        return this.#follow(parent);
      case "CallExpression":
        return this.#pass(parent, parent.arguments.indexOf(node));
      case "ReturnStatement":
        return this.#return([...this.program.ancestorsOf(parent)].find(isFunction));
      case "ArrowFunctionExpression":
        return this.#return(parent);
      case "BinaryExpression":
        if (parent.operator === "in") return this.#read({ ...parent, key: parent.left }, []);
        return (
          /^(null|undefined|void 0)$/.test(this.program.textOf(other(parent, node))) || (this.asText = true)
        );
      case "TemplateLiteral":
      case "SwitchStatement":
        return (this.asText = true);
      case "ExpressionStatement":
      case "IfStatement":
      case "UnaryExpression":
        return;
      default:
        this.lost = true;
    }
  }

  // `access` takes a property of the result, whose value is then at each of `values`.
  #read(access, values) {
    const key = keyOf(access);
    if (key === "tag" || key === "val") this.tagged = true;
    else if (key === undefined) this.lost = true;
    else if (key in String.prototype || /^\d+$/.test(key)) this.asText = true;
    else
      this.problems.push(
        this.program.problem(access, `verifyLlmResult() gives nothing with a '${key}'. ${BOTH_WAYS}`),
      );
    if (key === "tag") values.forEach((value) => this.#checkComparison(value));
  }

  // A test for "error" would never hold, and so let every invalid result through.
  #checkComparison(tag) {
    const parent = this.program.parentOf(tag);
    if (parent.type === "VariableDeclarator")
      this.program.readsOf(parent.id)?.forEach((read) => this.#checkComparison(read));
    const candidates =
      parent.type === "BinaryExpression" && parent.operator.includes("=")
        ? [other(parent, tag)]
        : (parent.cases?.map(({ test }) => test) ?? []);
    for (const node of candidates) {
      if (node?.type === "Literal" && node.value !== "ok" && node.value !== "err") {
        this.problems.push(this.program.problem(node, `The tag is 'ok' or 'err', never ${node.raw}.`));
      }
    }
  }

  #bind(target) {
    if (target?.type === "AssignmentPattern") return this.#bind(target.left);
    if (target?.type === "ObjectPattern") {
      for (const property of target.properties)
        this.#read(property, this.program.readsOf(property.value) ?? []);
      return;
    }
    const reads = this.program.readsOf(target);
    if (reads) reads.forEach((read) => this.#follow(read));
    else this.lost = true;
  }

  #pass(call, position) {
    const [definition, ...others] = this.program.variableOf(call.callee)?.defs ?? [];
    const callee =
      definition?.type === "FunctionName" ? definition.node : (definition?.node.init ?? call.callee);
    const isPlain = !others.length && definition?.type !== "Parameter" && position >= 0;
    if (isPlain && isFunction(callee) && call.arguments.every(({ type }) => type !== "SpreadElement")) {
      this.#bind(callee.params[position]);
    } else if (TAKE_TEXT.test(this.program.textOf(callee))) this.asText = true;
    else if (!this.program.textOf(callee).startsWith("console.")) this.lost = true;
  }

  #return(fn) {
    const parent = this.program.parentOf(fn);
    const name =
      fn.type === "FunctionDeclaration" ? fn.id : parent.type === "VariableDeclarator" && parent.id;
    for (const mention of (name && this.program.readsOf(name)) || [fn]) {
      const call = this.program.parentOf(mention);
      if (call.callee === mention) this.#follow(call);
      // What evaluate() returns goes nowhere.
      else if (!call.callee || !this.program.textOf(call.callee).endsWith(".register")) this.lost = true;
    }
  }
}

const other = ({ left, right }, node) => (left === node ? right : left);

// The calls of a function, through any aliases. A mention that is neither is yielded as it is.
function* usesOf(program, value) {
  const parent = program.parentOf(value);
  if (parent.type !== "VariableDeclarator" || parent.id.type !== "Identifier") yield value;
  else for (const read of program.readsOf(parent.id)) yield* usesOf(program, read);
}

function isCaught(program, node) {
  return [...program.ancestorsOf(node)].some((each) => each.handler && node.end <= each.block.end);
}

export function classifyVerifications(program, hostFunction) {
  const tagged = [];
  const problems = [];
  const isMember = (node) => node.type === "MemberExpression";
  const origins = program.nodes.filter(
    (node) =>
      isMember(node) &&
      node.end - node.start === hostFunction.length &&
      program.textOf(node) === hostFunction,
  );
  const readsTags = () =>
    program.nodes.some(
      (node) =>
        (isMember(node) || node.type === "Property") &&
        /^(tag|val)$/.test(keyOf(node)) &&
        program.isOwn(node),
    );

  for (const use of origins.flatMap((origin) => [...usesOf(program, origin)])) {
    const call = program.parentOf(use);
    if (call.type === "ExpressionStatement") continue;
    if (call.callee !== use) {
      problems.push(
        program.problem(
          use,
          `Import verifyLlmResult by name and call it directly, so that the build can see how its result is used. ${BOTH_WAYS}`,
        ),
      );
      continue;
    }
    const flow = new Flow(program, call);
    const refuse = (message) => problems.push(program.problem(call, `${message} ${BOTH_WAYS}`));
    if (flow.problems.length) problems.push(...flow.problems);
    else if (flow.tagged && flow.asText)
      refuse("The result of verifyLlmResult() is used both as { tag, val } and as a string.");
    else if (flow.tagged) tagged.push(call);
    else if (flow.lost && (readsTags() || !(flow.asText || isCaught(program, call)))) {
      refuse("The build cannot tell how the result of verifyLlmResult() is used, so keep it in a variable.");
    }
  }
  return { tagged, problems };
}
