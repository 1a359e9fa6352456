struct gust_Block_std140_0
{
    @align(16) extent_x_0 : i32,
    @align(4) extent_y_0 : i32,
    @align(8) extent_z_0 : i32,
};

@binding(0) @group(1) var<uniform> gust_block_0 : gust_Block_std140_0;
@binding(1) @group(0) var<storage, read_write> out_0 : array<i32>;

@binding(0) @group(0) var<storage, read> x_0 : array<i32>;

fn square_0( gust_thread_0 : vec3<i32>)
{
    var _S1 : u32 = u32(gust_thread_0.x);
    out_0[_S1] = x_0[_S1] * x_0[_S1];
    return;
}

@compute
@workgroup_size(32, 8, 1)
fn gust_main(@builtin(workgroup_id) workgroup_0 : vec3<u32>, @builtin(local_invocation_id) local_0 : vec3<u32>)
{
    const size_0 : vec3<u32> = vec3<u32>(u32(32), u32(8), u32(1));
    var extent_0 : vec3<u32> = vec3<u32>(u32(gust_block_0.extent_x_0), u32(gust_block_0.extent_y_0), u32(gust_block_0.extent_z_0));
    var groups_0 : vec3<u32> = (extent_0 + size_0 - vec3<u32>(u32(1))) / size_0;
    var _S2 : u32 = groups_0.x;
    var _S3 : u32 = groups_0.y;
    var group_0 : vec3<u32>;
    if((max(_S2, max(_S3, groups_0.z))) > u32(65535))
    {
        var number_0 : u32 = workgroup_0.x + u32(1024) * (workgroup_0.y + u32(32768) * workgroup_0.z);
        var _S4 : u32 = number_0 % _S2;
        var _S5 : u32 = number_0 / _S2;
        var _S6 : u32 = _S5 % _S3;
        var _S7 : u32 = number_0 / _S2;
        var _S8 : u32 = _S7 / _S3;
        group_0 = vec3<u32>(_S4, _S6, _S8);
    }
    else
    {
        group_0 = workgroup_0;
    }
    var thread_0 : vec3<u32> = group_0 * size_0 + local_0;
    if((all((thread_0 < extent_0))))
    {
        square_0(vec3<i32>(thread_0));
    }
    return;
}

