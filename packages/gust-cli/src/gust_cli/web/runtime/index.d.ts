export type ElementName = keyof Elements;
/** One element, as a kernel takes it by value. */
export type Value<E extends ElementName> = Elements[E]["value"];
/** Many elements: a typed array where their numbers lie densely and are of one type, and else an Array. */
export type Data<E extends ElementName> = Elements[E]["data"];
export type Items<E extends ElementName> = Data<E> | Value<E>[];
export type Extent = number | readonly [number] | readonly [number, number] | readonly [number, number, number];

/** The shape has the slowest axis first, as in NumPy. */
export interface Shaped<E extends ElementName, S = readonly number[]> {
  data: Items<E>;
  shape: S;
}
export type Flat<E extends ElementName> = Items<E> | Shaped<E> | GpuVec<E>;
export type Buffer2D<E extends ElementName> = Shaped<E, readonly [number, number]> | GpuVec<E>;
export type BufferND<E extends ElementName> = Shaped<E, readonly number[]> | GpuVec<E>;
export type Buffer3D<E extends ElementName> = Shaped<E, readonly [number, number, number]> | GpuVec<E>;
export type Uniform<E extends ElementName> = Value<E> | GpuVec<E>;

export type FormatName = keyof Formats;
export interface Picture<F extends FormatName> {
  data: Formats[F];
  width: number;
  height: number;
}
export type Texture<F extends FormatName> = Picture<F> | GpuTexture<F>;

export interface GpuVec<E extends ElementName> {
  readonly element: E;
  readonly shape: readonly number[];
  readonly length: number;
  /** The `GPUBuffer`, for your own passes. */
  readonly buffer: any;
  write(data: Items<E> | Shaped<E>): void;
  /** The contents at this point in the order of calls. */
  read(): Promise<Data<E>>;
  free(): void;
}

export interface GpuTexture<F extends FormatName> {
  readonly format: F;
  readonly width: number;
  readonly height: number;
  /** The `GPUBuffer` of its rows. */
  readonly buffer: any;
  write(image: Picture<F>): void;
  read(): Promise<Picture<F>>;
  free(): void;
}

/** `resident` leaves the arrays of the result on the GPU. */
export interface Pipeline<Arguments extends unknown[], Result, Resident> {
  (...args: Arguments): Promise<Result>;
  resident(...args: Arguments): Promise<Resident>;
}

export type Capability = "subgroups" | "f16";

export interface Gpu {
  readonly kernels: Kernels;
  readonly maps: Maps;
  readonly pipelines: Pipelines;
  readonly capabilities: ReadonlySet<Capability>;
  /** The `GPUDevice`. */
  readonly device: any;
  zeros<E extends ElementName>(element: E, shape: number | readonly number[]): GpuVec<E>;
  upload<E extends ElementName>(element: E, data: Items<E> | Shaped<E>): GpuVec<E>;
  /** With no `data`, a texture of zeros. */
  texture<F extends FormatName>(
    format: F,
    image: { data?: Formats[F]; width: number; height: number },
  ): GpuTexture<F>;
  /** Gives the canvas the texture's size and its colours. */
  draw(texture: GpuTexture<"rgba8unorm">, canvas: HTMLCanvasElement | OffscreenCanvas): Promise<void>;
  synchronize(): Promise<void>;
  close(): void;
}

export interface Options {
  /** A `GPUDevice` of your own, which `close` leaves open. */
  device?: object;
  powerPreference?: "low-power" | "high-performance";
  /** Use no capability but these. */
  capabilities?: readonly Capability[];
  /** Receives all that one call prints. The default is `console.log`. */
  print?: (text: string) => void;
}

export function open(options?: Options): Promise<Gpu>;

/** Exempts one argument of one call from the rule that a flat buffer is as long as the extent. */
export function independent<B>(buffer: B): B;

export class GustError extends Error {}
export class ArgumentError extends GustError {}
export class KernelError extends GustError {
  filename: string;
  lineno: number;
}
export class DeviceError extends GustError {}
export class NoAdapterError extends DeviceError {}
export class DeviceLimitError extends DeviceError {}
export class MissingCapabilityError extends DeviceError {}
export class OutOfMemoryError extends DeviceError {}
export class DeviceLostError extends DeviceError {}
