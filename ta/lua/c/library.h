/* All that a script can name. */

static int guarded_setmetatable(lua_State *L) {
  if (lua_istable(L, 2)) {
    lua_pushliteral(L, "__gc");
    if (lua_rawget(L, 2) != LUA_TNIL) luaL_error(L, "a metatable cannot have __gc, as no finalizer would run");
  }
  return luaB_setmetatable(L);
}

static const luaL_Reg base_library[] = {
  {"assert", luaB_assert}, {"error", luaB_error}, {"getmetatable", luaB_getmetatable}, {"ipairs", luaB_ipairs},
  {"next", luaB_next}, {"pairs", luaB_pairs}, {"pcall", luaB_pcall}, {"rawequal", luaB_rawequal},
  {"rawget", luaB_rawget}, {"rawlen", luaB_rawlen}, {"rawset", luaB_rawset}, {"select", luaB_select},
  {"setmetatable", guarded_setmetatable}, {"tonumber", luaB_tonumber}, {"tostring", luaB_tostring},
  {"type", luaB_type}, {"xpcall", luaB_xpcall}, {NULL, NULL},
};

static const luaL_Reg string_library[] = {
  {"byte", str_byte}, {"char", str_char}, {"find", str_find}, {"format", str_format}, {"gmatch", gmatch},
  {"gsub", str_gsub}, {"len", str_len}, {"lower", str_lower}, {"match", str_match}, {"pack", str_pack},
  {"packsize", str_packsize}, {"rep", str_rep}, {"reverse", str_reverse}, {"sub", str_sub}, {"unpack", str_unpack},
  {"upper", str_upper}, {NULL, NULL},
};

static const luaL_Reg math_library[] = {
  {"abs", math_abs}, {"acos", math_acos}, {"asin", math_asin}, {"atan", math_atan}, {"ceil", math_ceil},
  {"cos", math_cos}, {"deg", math_deg}, {"exp", math_exp}, {"floor", math_floor}, {"fmod", math_fmod},
  {"log", math_log}, {"max", math_max}, {"min", math_min}, {"modf", math_modf}, {"rad", math_rad}, {"sin", math_sin},
  {"sqrt", math_sqrt}, {"tan", math_tan}, {"tointeger", math_toint}, {"type", math_type}, {"ult", math_ult},
  {NULL, NULL},
};

static const luaL_Reg json_library[] = {{"decode", json_decode}, {NULL, NULL}};
static const luaL_Reg csv_library[] = {{"decode", csv_decode}, {"split", csv_split}, {NULL, NULL}};

#define set(L, name, push, value) (push(L, value), lua_setfield(L, -2, name))

static void open_libraries(lua_State *L) {
  lua_pushglobaltable(L);
  luaH_resize(L, hvalue(s2v(L->top.p - 1)), 0, 32);
  luaL_setfuncs(L, base_library, 0);
  set(L, "_G", lua_pushvalue, -1);
  set(L, "_VERSION", lua_pushstring, LUA_VERSION);

  luaL_newlib(L, string_library);
  createmetatable(L);
  lua_setfield(L, -2, "string");
  luaL_newlib(L, math_library);
  set(L, "pi", lua_pushnumber, PI);
  set(L, "huge", lua_pushnumber, HUGE_VAL);
  set(L, "maxinteger", lua_pushinteger, LUA_MAXINTEGER);
  set(L, "mininteger", lua_pushinteger, LUA_MININTEGER);
  lua_setfield(L, -2, "math");
  luaL_newlib(L, tab_funcs);
  lua_setfield(L, -2, "table");
  luaL_newlib(L, utf8_functions);
  lua_pushlstring(L, UTF8PATT, sizeof(UTF8PATT) - 1);
  lua_setfield(L, -2, "charpattern");
  lua_setfield(L, -2, "utf8");
  luaL_newlib(L, json_library);
  lua_setfield(L, -2, "json");
  luaL_newlib(L, csv_library);
  lua_setfield(L, -2, "csv");
  getBoxMT(L); /* or the first long buffer of each call would make it */
  lua_settop(L, 0);

  /* A script must not see the collector work. It asks metatables for these two, by names that no script can spell. */
  G(L)->tmname[TM_GC] = G(L)->tmname[TM_MODE] = luaS_newliteral(L, "__never");
  luaS_remove(L, G(L)->tmname[TM_GC]);
  luaC_fix(L, obj2gco(G(L)->tmname[TM_GC]));
}
