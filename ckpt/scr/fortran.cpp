// The Fortran bindings, as gfortran, flang and Intel's compilers call them: names in lower case
// with one underscore, and the lengths of strings after the other arguments.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "ckpt/include/scr.h"

namespace {

using NameBuffer = std::array<char, SCR_MAX_FILENAME>;

std::string from_fortran(const char* text, std::size_t length) {
  const std::string_view padded(text, length);
  return std::string(padded.substr(0, padded.find_last_not_of(' ') + 1));
}

// Returns `status`, or a failure if the text does not fit.
int to_fortran(int status, std::string_view text, char* padded, std::size_t length) {
  std::fill_n(padded, length, ' ');
  if (text.size() > length) return SCR_FAILURE;
  std::ranges::copy(text, padded);
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void scr_init_(int* error) { *error = SCR_Init(); }
void scr_finalize_(int* error) { *error = SCR_Finalize(); }
void scr_need_checkpoint_(int* flag, int* error) { *error = SCR_Need_checkpoint(flag); }
void scr_should_exit_(int* flag, int* error) { *error = SCR_Should_exit(flag); }
void scr_start_checkpoint_(int* error) { *error = SCR_Start_checkpoint(); }
void scr_complete_checkpoint_(const int* valid, int* error) {
  *error = SCR_Complete_checkpoint(*valid);
}
void scr_complete_output_(const int* valid, int* error) { *error = SCR_Complete_output(*valid); }
void scr_complete_restart_(const int* valid, int* error) { *error = SCR_Complete_restart(*valid); }

void scr_get_version_(char* version, int* error, std::size_t length) {
  *error = to_fortran(SCR_SUCCESS, SCR_Get_version(), version, length);
}

void scr_config_(const char* config, char* value, int* error, std::size_t config_length,
                 std::size_t value_length) {
  const char* found = SCR_Config(from_fortran(config, config_length).c_str());
  *error = to_fortran(SCR_SUCCESS, found == nullptr ? "" : found, value, value_length);
  std::free(const_cast<char*>(found));
}

void scr_route_file_(const char* name, char* file, int* error, std::size_t name_length,
                     std::size_t file_length) {
  NameBuffer path{};
  const int status = SCR_Route_file(from_fortran(name, name_length).c_str(), path.data());
  *error = to_fortran(status, path.data(), file, file_length);
}

void scr_have_restart_(int* flag, char* name, int* error, std::size_t length) {
  NameBuffer found{};
  const int status = SCR_Have_restart(flag, found.data());
  *error = to_fortran(status, found.data(), name, length);
}

void scr_start_restart_(char* name, int* error, std::size_t length) {
  NameBuffer found{};
  const int status = SCR_Start_restart(found.data());
  *error = to_fortran(status, found.data(), name, length);
}

void scr_start_output_(const char* name, const int* flags, int* error, std::size_t length) {
  *error = SCR_Start_output(from_fortran(name, length).c_str(), *flags);
}

void scr_current_(const char* name, int* error, std::size_t length) {
  *error = SCR_Current(from_fortran(name, length).c_str());
}

void scr_drop_(const char* name, int* error, std::size_t length) {
  *error = SCR_Drop(from_fortran(name, length).c_str());
}

void scr_delete_(const char* name, int* error, std::size_t length) {
  *error = SCR_Delete(from_fortran(name, length).c_str());
}
}
// NOLINTEND(readability-identifier-naming)
