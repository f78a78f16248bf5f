dofile("/usr/share/davit/davit.lua").chain()
