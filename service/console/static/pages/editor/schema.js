// What the JSON Schema of a flow says about a place in one.

const EITHER_TWIN = ["type", "id", "description", "connection", "url"];

export class Schema {
  constructor(root) {
    this.root = root;
  }

  /** The plain schemas that one stands for. A mapping's `entries` choose among the plugins. */
  options(schema, entries = new Map()) {
    if (typeof schema !== "object") return [];
    if (schema.$ref) return this.options(this.root.$defs[schema.$ref.split("/").at(-1)], entries);
    if (schema.else) return this.options(schema.else, entries);
    const several = schema.anyOf ?? schema.oneOf;
    if (several) return several.flatMap((each) => this.options(each, entries));
    return isChoice(schema) ? [...this.#chosen(schema, entries), schema] : [schema];
  }

  /** One type may be a source or a sink. Until a key tells which, it is both, the likelier first. */
  #chosen(choice, entries) {
    const rules = choice.allOf.filter((rule) => rule.if.properties.type.enum.includes(entries.get("type")));
    const has = (key) => entries.has(key);
    const fits = (rule) => rule.if.required.every(has) && !rule.if.not?.required.every(has);
    const undecided = [...entries.keys()].every((key) => EITHER_TWIN.includes(key));
    return [...rules.filter(fits), ...rules.filter((rule) => undecided && !fits(rule))]
      .flatMap((rule) => this.options(rule.then));
  }

  /** `{around, inside, plugin}`: the schemas of the last step's mapping or list, and of its value. */
  follow(steps) {
    let [around, inside, plugin] = [[], [this.root], { title: "Flow", key: steps[0]?.key }];
    for (const { key, entries } of steps) {
      around = inside.flatMap((each) => this.options(each, entries));
      if (around.length > 1 && isChoice(around.at(-1))) plugin = { title: around[0].title, key };
      inside = around.map((each) => (entries ? valueOf(each, key) : each.items)).filter(Boolean);
      // These are checked only once a run has filled them in, so the schema leaves them open.
      if (key === "stages" && plugin.title === "pipeline task") inside = [this.root.properties.pipeline];
    }
    return { around, inside: inside.flatMap((each) => this.options(each)), plugin };
  }

  /** Each type that a choice of plugins has, with the plugin's schema. */
  types(choice) {
    return choice.allOf.flatMap((rule) =>
      rule.if.properties.type.enum.map((type) => [type, this.options(rule.then)[0]]));
  }
}

export const isChoice = (schema) => Boolean(schema.allOf?.[0].then?.$ref);

const valueOf = ({ properties = {}, additionalProperties }, key) =>
  Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
