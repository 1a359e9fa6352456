struct gust_Block_std140_0
{
    @align(16) extent_x_0 : i32,
    @align(4) extent_y_0 : i32,
    @align(8) extent_z_0 : i32,
};

@binding(0) @group(1) var<uniform> gust_block_0 : gust_Block_std140_0;
@binding(0) @group(0) var<storage, read> x_0 : array<vec4<i32>>;

@binding(1) @group(0) var<storage, read_write> out_0 : array<vec4<i32>>;

fn square_0( gust_thread_0 : vec3<i32>,  x_element_0 : ptr<function, i32>,  out_element_0 : ptr<function, i32>)
{
    (*out_element_0) = (*x_element_0) * (*x_element_0);
    return;
}

@compute
@workgroup_size(256, 1, 1)
fn gust_main(@builtin(workgroup_id) workgroup_0 : vec3<u32>, @builtin(local_invocation_id) local_0 : vec3<u32>)
{
    var slot_0 : u32 = (workgroup_0.x + u32(1024) * (workgroup_0.y + u32(32768) * workgroup_0.z)) * u32(256) + local_0.x;
    var first_0 : u32 = slot_0 * u32(4);
    var extent_0 : u32 = u32(gust_block_0.extent_x_0);
    if(first_0 >= extent_0)
    {
        return;
    }
    var x_lanes_0 : vec4<i32> = x_0[slot_0];
    var out_lanes_0 : vec4<i32> = vec4<i32>(i32(0));
    var _S1 : vec3<i32> = vec3<i32>(i32(first_0), i32(0), i32(0));
    var _S2 : i32 = x_lanes_0[i32(0)];
    var _S3 : i32 = out_lanes_0[i32(0)];
    square_0(_S1, &(_S2), &(_S3));
    x_lanes_0[i32(0)] = _S2;
    out_lanes_0[i32(0)] = _S3;
    var _S4 : u32 = first_0 + u32(1);
    if(_S4 < extent_0)
    {
        var _S5 : vec3<i32> = vec3<i32>(i32(_S4), i32(0), i32(0));
        var _S6 : i32 = x_lanes_0[i32(1)];
        var _S7 : i32 = out_lanes_0[i32(1)];
        square_0(_S5, &(_S6), &(_S7));
        x_lanes_0[i32(1)] = _S6;
        out_lanes_0[i32(1)] = _S7;
    }
    var _S8 : u32 = first_0 + u32(2);
    if(_S8 < extent_0)
    {
        var _S9 : vec3<i32> = vec3<i32>(i32(_S8), i32(0), i32(0));
        var _S10 : i32 = x_lanes_0[i32(2)];
        var _S11 : i32 = out_lanes_0[i32(2)];
        square_0(_S9, &(_S10), &(_S11));
        x_lanes_0[i32(2)] = _S10;
        out_lanes_0[i32(2)] = _S11;
    }
    var _S12 : u32 = first_0 + u32(3);
    if(_S12 < extent_0)
    {
        var _S13 : vec3<i32> = vec3<i32>(i32(_S12), i32(0), i32(0));
        var _S14 : i32 = x_lanes_0[i32(3)];
        var _S15 : i32 = out_lanes_0[i32(3)];
        square_0(_S13, &(_S14), &(_S15));
        x_lanes_0[i32(3)] = _S14;
        out_lanes_0[i32(3)] = _S15;
    }
    out_0[slot_0] = out_lanes_0;
    return;
}

