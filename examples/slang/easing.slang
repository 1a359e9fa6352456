// Rises from 0 to 1 with no slope at either end.
float ease(float t)
{
    float u = saturate(t);
    return u * u * (3 - 2 * u);
}
