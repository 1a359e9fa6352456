import easing;

struct Mover
{
    float3 position;
    float progress;
};

[shader("compute")]
[numthreads(64, 1, 1)]
void glide(
    uint3 id : SV_DispatchThreadID,
    RWStructuredBuffer<Mover> movers,
    uniform float3 target,
    uniform uint count)
{
    // Whole workgroups run, so the last one has invocations to spare.
    if (id.x >= count)
        return;
    Mover mover = movers.Load(id.x);
    movers[id.x].position = lerp(mover.position, target, ease(mover.progress));
}
