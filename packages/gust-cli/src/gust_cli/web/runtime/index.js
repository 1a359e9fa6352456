// What the module exports. The build writes `RECORD` above this.

import { Independent } from "./arguments.js";
import { openGpu } from "./gpu.js";
import { byName, linkProgram } from "./program.js";

const PROGRAM = linkProgram(RECORD);

export const open = (options) => openGpu(PROGRAM, options);

export const independent = (buffer) => new Independent(buffer);

export const enums = byName(
  RECORD.types.filter(({ members }) => members),
  ({ members }) => byName(members, ({ value }) => value),
);
