// The errors have the names and the meanings of the Python host's.

export class GustError extends Error {
  name = "GustError";
}

export class ArgumentError extends GustError {
  name = "ArgumentError";
}

export class KernelError extends GustError {
  name = "KernelError";

  constructor(message, filename, lineno) {
    super(message);
    Object.assign(this, { filename, lineno });
  }
}

export class DeviceError extends GustError {
  name = "DeviceError";
}

export class NoAdapterError extends DeviceError {
  name = "NoAdapterError";
}

export class DeviceLimitError extends DeviceError {
  name = "DeviceLimitError";
}

export class MissingCapabilityError extends DeviceError {
  name = "MissingCapabilityError";
}

export class OutOfMemoryError extends DeviceError {
  name = "OutOfMemoryError";
}

export class DeviceLostError extends DeviceError {
  name = "DeviceLostError";
}
