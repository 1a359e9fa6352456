// Buffers and textures that stay on the GPU.

import { HostArray, product } from "./arrays.js";
import { Refusal, about, counted } from "./refusal.js";

/** What is behind each GpuVec and GpuTexture, out of the page's reach. */
export const storages = new WeakMap();

export class Storage {
  /** The pipelines that wait for a read, and will then go on to use it. */
  holders = 0;
  /** For an array of the module's own: what plays the pipelines. */
  owner = null;

  constructor(queue, type, shape, format, buffer) {
    Object.assign(this, { queue, type, shape: Object.freeze(shape), format, count: product(shape) });
    this.buffer = buffer ?? queue.allocate(queue.sizeFor(`a buffer of ${type.name}`, type, this.count));
  }

  /** Pipelines wait for one another. Any other use would overtake them. */
  usableBy(queue, isPipeline = false) {
    if (!isPipeline && (this.owner ?? this).holders) {
      throw new Refusal("is in use by a pipeline that waits for a value; await that call first");
    }
    if (!this.buffer) throw new Refusal("has been freed");
    if (queue !== this.queue) throw new Refusal("belongs to another Gpu; read it there, and upload it here");
    return this;
  }

  write(host) {
    if (host.count !== this.count || (host.shape.length > 1 && String(host.shape) !== String(this.shape))) {
      throw new Refusal(
        `holds ${counted(host.count, "element")} as [${host.shape}], but must fill [${this.shape}]`,
      );
    }
    this.queue.write(this.buffer, host.pack());
  }

  async readInto(host) {
    await this.queue.submit("a read", (encoder, fetch) => fetch(this.buffer, (bytes) => host.unpack(bytes)));
    return host.data;
  }

  overlaps(other) {
    return this.buffer === other.buffer;
  }
}

function liveStorage(resident) {
  const storage = storages.get(resident);
  return about(`this ${resident.constructor.name}`, () => storage.usableBy(storage.queue));
}

class Resident {
  constructor(storage) {
    storages.set(this, storage);
  }

  get buffer() {
    return liveStorage(this).buffer;
  }

  free() {
    const storage = storages.get(this);
    if (storage.holders) liveStorage(this);
    if (!storage.owner) storage.buffer?.destroy();
    storage.buffer = null;
  }
}

export class GpuVec extends Resident {
  get element() {
    return storages.get(this).type.name;
  }

  get shape() {
    return storages.get(this).shape;
  }

  get length() {
    return storages.get(this).count;
  }

  write(data) {
    const storage = liveStorage(this);
    about("the data for GpuVec.write", () => storage.write(HostArray.of(storage.type, data)));
  }

  async read() {
    const storage = liveStorage(this);
    return storage.readInto(HostArray.zeros(storage.type, storage.shape));
  }
}

export class GpuTexture extends Resident {
  get format() {
    return storages.get(this).format.name;
  }

  get width() {
    return storages.get(this).shape[1];
  }

  get height() {
    return storages.get(this).shape[0];
  }

  write(image) {
    const storage = liveStorage(this);
    about("the image for GpuTexture.write", () => storage.write(HostArray.ofImage(storage.format, image)));
  }

  async read() {
    const storage = liveStorage(this);
    const { format, count } = storage;
    const data = new globalThis[format.arrays[0]](count * format.channels);
    const image = { data, width: this.width, height: this.height };
    await storage.readInto(HostArray.ofImage(format, image));
    return image;
  }
}
