#include "installs.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/utsname.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <set>
#include <sstream>

namespace rocm_ep::installs {
namespace {

namespace fs = std::filesystem;

constexpr char kHiprtc[] = "libhiprtc.so";
constexpr char kComgr[] = "libamd_comgr.so";
constexpr char kSdkCore[] = "_rocm_sdk_core";

struct Place {
  Origin origin;
  fs::path folder;
  fs::path runtime = {};  // where the file itself is given
};

// Python's sys.path, once Python has told it.
struct PackageFolders {
  std::mutex mutex;
  std::vector<fs::path> folders;
};

PackageFolders& told_package_folders() {
  static auto& told = *new PackageFolders;
  return told;
}

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

fs::path real_path(const fs::path& path) {
  std::error_code missing;
  const fs::path real = fs::canonical(path, missing);
  return missing ? path : real;
}

std::string read_text(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(text).str();
}

std::vector<fs::path> list_entries(const fs::path& folder, std::initializer_list<std::string_view> prefixes) {
  std::vector<fs::path> entries;
  std::error_code unreadable;
  for (fs::directory_iterator entry(folder, unreadable), end; entry != end; entry.increment(unreadable)) {
    const std::string_view path = entry->path().native(), name = path.substr(path.rfind('/') + 1);
    if (std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); })) entries.push_back(path);
  }
  std::ranges::sort(entries);
  return entries;
}

// The numbers, joined by dots, with which `text` starts.
std::vector<int> parse_version(std::string_view text) {
  std::vector<int> version;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    int number = 0;
    const auto [rest, failure] = std::from_chars(next, end, number);
    if (failure == std::errc()) version.push_back(number);
    if (failure != std::errc() || (next = rest) == end || *next != '.') return version;
  }
}

std::vector<int> version_after(std::string_view text, std::string_view marker) {
  const size_t start = text.find(marker);
  return start == text.npos ? std::vector<int>{} : parse_version(text.substr(start + marker.size()));
}

std::vector<int> version_of(const fs::path& library) {
  return version_after(real_path(library).filename().native(), ".so.");
}

// PyTorch's wheel takes the versions out of its libraries' names. Its version.py has `hip: Optional[str] = '6.4.1'`.
std::vector<int> version_in_torch(const fs::path& package) {
  const std::string text = read_text(package / "version.py");
  const size_t line = text.find("\nhip");
  if (line == text.npos) return {};
  return version_after(std::string_view(text).substr(line, text.find('\n', line + 1) - line), "'");
}

// The newest, unless the version of one starts with `major`.
fs::path choose_library(const std::vector<fs::path>& files, std::string_view name, int major) {
  fs::path best;
  std::pair<bool, std::vector<int>> best_rank;
  for (const fs::path& file : files) {
    if (!file.filename().native().starts_with(name) || !is_there(file)) continue;
    const std::vector<int> version = version_of(file);
    const std::pair rank{!version.empty() && version[0] == major, version};
    if (best.empty() || best_rank < rank) best = file, best_rank = rank;
  }
  return best;
}

// A distribution's folder may hold several releases, so the runtime's version picks the other two.
Install examine(const Place& place) {
  Install install{place.origin, real_path(place.folder), place.runtime, {}, {}, {}};
  const std::vector<fs::path> files = list_entries(install.folder, {kRuntime, kHiprtc, kComgr});
  if (install.runtime.empty()) install.runtime = choose_library(files, kRuntime, -1);
  install.version = version_of(install.runtime);
  install.hiprtc = choose_library(files, kHiprtc, install.version.empty() ? -1 : install.version[0]);
  if (install.version.empty()) install.version = version_of(install.hiprtc);
  if (install.version.empty()) install.version = version_in_torch(install.folder.parent_path());
  const bool has_comgr_2 = install.version.size() > 1 && install.version < std::vector{6, 4};
  install.comgr = choose_library(files, kComgr, has_comgr_2 ? 2 : -1);
  return install;
}

std::vector<fs::path> list_package_folders() {
  PackageFolders& told = told_package_folders();
  const std::lock_guard lock(told.mutex);
  return told.folders.empty() ? std::vector{own_folder().parent_path().parent_path()} : told.folders;
}

std::vector<Place> list_given_places() {
  std::vector<Place> places;
  const auto add = [&](Origin origin, const fs::path& file) {
    std::error_code no_current_folder;
    const fs::path runtime = fs::absolute(file, no_current_folder);
    places.push_back({origin, runtime.parent_path(), runtime});
  };
  for (const fs::path& runtime : list_loaded("libamdhip64")) add(Origin::kLoaded, runtime);
  if (const char* const named = std::getenv(kLibraryVariable); named && *named) add(Origin::kNamed, named);
  return places;
}

// A wheel loads its own runtime by path when it is imported, whatever the process holds by then. So the wheels come
// before ROCM_PATH, which a login script often sets.
std::vector<Place> list_wheel_places() {
  std::vector<Place> places;
  const std::vector<fs::path> folders = list_package_folders();
  for (const auto& [origin, package] : {std::pair{Origin::kTorch, "torch"}, {Origin::kRocmSdk, kSdkCore}}) {
    const auto has_package = [name = package](const fs::path& in) { return is_there(in / name / "__init__.py"); };
    const auto imported_from = std::ranges::find_if(folders, has_package);
    if (imported_from != folders.end()) places.push_back({origin, *imported_from / package / "lib"});
  }
  return places;
}

void add_prefix(std::vector<Place>& places, Origin origin, const fs::path& prefix) {
  utsname system{};
  uname(&system);
  const fs::path debians = prefix / "lib" / (system.machine + std::string("-linux-gnu"));
  for (const fs::path& folder : {prefix / "lib", prefix / "lib64", debians}) places.push_back({origin, folder});
}

std::vector<Place> list_environment_places() {
  std::vector<Place> places;
  if (const char* const prefix = std::getenv("ROCM_PATH"); prefix && *prefix) {
    add_prefix(places, Origin::kRocmPath, prefix);
  }
  const char* const loader_path = std::getenv("LD_LIBRARY_PATH");
  std::istringstream entries(loader_path ? loader_path : "");
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) places.push_back({Origin::kLoaderVariable, entry});
  }
  for (const fs::path& packages : list_package_folders()) {
    const fs::path folder = packages.parent_path().parent_path();  // from PREFIX/lib/python3.N/site-packages
    if (is_there(folder.parent_path() / "conda-meta")) places.push_back({Origin::kConda, folder});
  }
  return places;
}

// Small selections of AMD's packages make only the versioned folders, and not the links that /opt/rocm/lib needs.
std::vector<Place> list_opt_places(const fs::path& root) {
  std::vector<fs::path> prefixes = list_entries(root / "opt", {"rocm-"});
  std::ranges::copy(list_entries(root / "opt/rocm", {"core-"}), std::back_inserter(prefixes));
  std::ranges::stable_sort(prefixes, std::greater(),
                           [](const fs::path& prefix) { return version_after(prefix.filename().native(), "-"); });
  prefixes.insert(prefixes.begin(), root / "opt/rocm");
  std::vector<Place> places;
  for (const fs::path& prefix : prefixes) add_prefix(places, Origin::kOpt, prefix);
  return places;
}

// The folders of the loader's cache, then the program's run path and the loader's defaults.
std::vector<Place> list_system_places(const fs::path& root) {
  std::vector<Place> places;
  const std::string cache = read_text(root / "etc/ld.so.cache");
  for (const std::string& name : {std::string("/") + kRuntime, std::string("/") + kHiprtc}) {
    for (size_t end = cache.find(name); end != cache.npos; end = cache.find(name, end + 1)) {
      const size_t start = cache.rfind('\0', end) + 1;
      places.push_back({Origin::kSystem, root / fs::path(cache.substr(start, end - start)).relative_path()});
    }
  }
  void* const program = dlopen(nullptr, RTLD_LAZY);
  if (Dl_serinfo sizes; dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) == 0) {
    std::vector<Dl_serinfo> storage(sizes.dls_size / sizeof sizes + 1, sizes);
    const Dl_serpath* const paths = storage[0].dls_serpath;
    const unsigned count = dlinfo(program, RTLD_DI_SERINFO, storage.data()) == 0 ? storage[0].dls_cnt : 0;
    for (unsigned i = 0; i < count; ++i) places.push_back({Origin::kSystem, paths[i].dls_name});
  }
  dlclose(program);
  return places;
}

}  // namespace

void search(const std::function<bool(const Install&)>& is_enough, const fs::path& root) {
  const std::function<std::vector<Place>()> sources[] = {list_given_places, list_wheel_places, list_environment_places,
                                                         [&] { return list_opt_places(root); },
                                                         [&] { return list_system_places(root); }};
  std::set<fs::path> seen;  // folders, and runtimes
  std::vector<Install> too_old;
  for (const auto& list_places : sources) {
    for (const Place& place : list_places()) {
      if (!seen.insert(real_path(place.folder)).second && place.runtime.empty()) continue;
      const Install install = examine(place);
      if (install.runtime.empty() ? install.hiprtc.empty() : !seen.insert(real_path(install.runtime)).second) continue;
      if (install.is_too_old() && !install.is_binding()) {
        too_old.push_back(install);
      } else if (is_enough(install)) {
        return;
      }
    }
  }
  std::ranges::find_if(too_old, is_enough);
}

fs::path find_library(const fs::path& folder, const std::string& name) {
  return choose_library(list_entries(folder, {name}), name, -1);
}

std::vector<fs::path> list_loaded(const std::string& prefix) {
  std::vector<fs::path> loaded;
  const auto add = [](dl_phdr_info* library, size_t, void* list) {
    static_cast<std::vector<fs::path>*>(list)->push_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &loaded);
  std::erase_if(loaded, [&](const fs::path& path) { return !path.filename().native().starts_with(prefix); });
  return loaded;
}

std::vector<fs::path> list_miopens(const fs::path& runtime) {
  std::vector<fs::path> folders{runtime.parent_path()}, libraries;
  if (const fs::path package = folders[0].parent_path(); package.filename() == kSdkCore) {
    for (const fs::path& sibling : list_entries(package.parent_path(), {"_rocm_sdk_libraries"})) {
      folders.push_back(sibling / "lib");
    }
  }
  for (const fs::path& folder : folders) {
    if (fs::path library = find_library(folder, "libMIOpen.so"); !library.empty()) libraries.push_back(library);
  }
  return libraries;
}

fs::path own_folder() {
  Dl_info info{};
  dladdr(kHiprtc, &info);
  return fs::path(info.dli_fname ? info.dli_fname : "").parent_path();
}

}  // namespace rocm_ep::installs

// For rocm_ep/_toolchain/installs.py.
extern "C" {

[[gnu::visibility("default")]] void rocm_ep_set_package_folders(const char* const* folders, size_t count) noexcept {
  auto& told = rocm_ep::installs::told_package_folders();
  const std::lock_guard lock(told.mutex);
  told.folders.assign(folders, folders + count);
}

// Gives the size of `*text`, which lasts until this thread's next call. It holds six fields for each install, each of
// which ends in a null. Unless `lists_all`, the last install is the first that has hipRTC.
[[gnu::visibility("default")]] size_t rocm_ep_list_installs(const char* root, bool lists_all,
                                                            const char** text) noexcept {
  thread_local std::string fields;
  fields.clear();
  const auto add = [&](const rocm_ep::installs::Install& install) {
    std::string version;
    for (const int number : install.version) version += (version.empty() ? "" : ".") + std::to_string(number);
    for (const std::string& field : {std::to_string(static_cast<int>(install.origin)), version, install.folder.native(),
                                     install.runtime.native(), install.hiprtc.native(), install.comgr.native()}) {
      fields += field + '\0';
    }
    return !lists_all && !install.hiprtc.empty();
  };
  rocm_ep::installs::search(add, root);
  *text = fields.data();
  return fields.size();
}
}
