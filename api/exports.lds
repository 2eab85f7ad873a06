/* Of the shared libraries, only the namespace apcc::api is visible. */
{
  global:
    _ZN4apcc3api*;
    _ZNK4apcc3api*;
  local:
    *;
};
