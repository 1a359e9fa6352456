struct gust_Block_std140_0
{
    @align(16) extent_x_0 : i32,
    @align(4) extent_y_0 : i32,
    @align(8) extent_z_0 : i32,
    @align(4) most_part0_0 : i32,
    @align(16) group_part0_0 : i32,
    @align(4) signed_part0_0 : u32,
    @align(8) grid_size0_0 : i32,
};

@binding(0) @group(1) var<uniform> gust_block_0 : gust_Block_std140_0;
@binding(0) @group(0) var<storage, read> count_0 : array<u32>;

@binding(1) @group(0) var<storage, read_write> grid_0 : array<i32>;

fn gust_quotient_0( a_0 : u32,  b_0 : u32) -> u32
{
    var _S1 : u32 = a_0 / b_0;
    return _S1;
}

fn unsigned_quotient_0( a_1 : i32,  b_1 : i32) -> i32
{
    var _S2 : u32 = gust_quotient_0(u32(a_1), u32(b_1));
    return i32(_S2);
}

fn floordiv_0( a_2 : i32,  b_2 : i32) -> i32
{
    var opposite_0 : bool = ((u32(((a_2 ^ (b_2))) < i32(0)) & (u32(a_2 != i32(0))))) != u32(0);
    var quotient_0 : i32 = unsigned_quotient_0(abs(a_2) - i32(opposite_0), abs(b_2));
    var _S3 : i32;
    if(opposite_0)
    {
        _S3 = ~quotient_0;
    }
    else
    {
        _S3 = quotient_0;
    }
    return _S3;
}

fn size_grid_0( most_2_0 : i32,  group_2_0 : i32,  signed_2_0 : bool)
{
    var _S4 : i32 = i32(min(count_0[u32(0)], u32(most_2_0)));
    var _S5 : bool;
    if(signed_2_0)
    {
        _S5 = i32(count_0[u32(0)]) < i32(0);
    }
    else
    {
        _S5 = false;
    }
    var invocations_0 : i32;
    if(_S5)
    {
        invocations_0 = i32(0);
    }
    else
    {
        invocations_0 = _S4;
    }
    var _S6 : i32 = floordiv_0(- invocations_0, group_2_0);
    var groups_0 : i32 = - _S6;
    var rows_0 : i32 = - (((- groups_0) >> (u32(10))));
    var folds_0 : bool = groups_0 > i32(65535);
    if(folds_0)
    {
        invocations_0 = i32(1024);
    }
    else
    {
        invocations_0 = groups_0;
    }
    grid_0[u32(0)] = invocations_0;
    if(folds_0)
    {
        invocations_0 = min(rows_0, i32(32768));
    }
    else
    {
        invocations_0 = i32(1);
    }
    grid_0[u32(1)] = invocations_0;
    if(folds_0)
    {
        invocations_0 = - (((- rows_0) >> (u32(15))));
    }
    else
    {
        invocations_0 = i32(1);
    }
    grid_0[u32(2)] = invocations_0;
    return;
}

@compute
@workgroup_size(1, 1, 1)
fn gust_main(@builtin(workgroup_id) workgroup_0 : vec3<u32>, @builtin(local_invocation_id) local_0 : vec3<u32>)
{
    if((workgroup_0.x + u32(1024) * (workgroup_0.y + u32(32768) * workgroup_0.z) + local_0.x) < u32(gust_block_0.extent_x_0))
    {
        size_grid_0(gust_block_0.most_part0_0, gust_block_0.group_part0_0, (gust_block_0.signed_part0_0) != u32(0));
    }
    return;
}

