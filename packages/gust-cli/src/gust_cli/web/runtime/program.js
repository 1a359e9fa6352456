// Turns the names in the build's record into the types and formats that they stand for.

import { linkTypes } from "./values.js";

export function linkProgram(record) {
  const types = linkTypes(record.types);
  const formats = new Map(
    record.formats.map((format) => [format.name, { ...format, type: types.get(format.type) }]),
  );
  const typed = (item) =>
    typeof item === "string" ? item : { ...item, type: types.get(item.type), format: formats.get(item.format) };
  const linkSite = (site) => ({ ...site, parts: site.parts.map(typed) });
  const linkShader = (shader) => ({
    ...shader,
    slots: shader.slots?.map(typed),
    sites: shader.sites.map(linkSite),
    faultSites: shader.faultSites.map(linkSite),
  });
  const linkCall = (call) => ({
    ...call,
    parameters: call.parameters.map(typed),
    results: call.results.map((name) => types.get(name)),
    shaders: call.shaders.map(linkShader),
  });
  return {
    ...record,
    types,
    formats,
    kernels: record.kernels.map(linkCall),
    maps: record.maps.map(linkCall),
    shaders: record.shaders.map(linkShader),
    pipelines: record.pipelines.map((each) => ({ ...each, parameters: each.parameters.map(typed) })),
  };
}

/** A frozen object with no prototype, so that any name of the user's can be a key. */
export function byName(items, valueOf) {
  const entries = items.map((item) => [item.name, valueOf(item)]);
  return Object.freeze(Object.setPrototypeOf(Object.fromEntries(entries), null));
}
