// opencl-probe IMAGE [loop]: an OpenCL host program that knows nothing of Davit. It prints how many
// devices it finds, and what the kernel "vadd" on the first makes of 3 and 4.
//
// With `loop` it first makes the file "ready-cl", and adds the 4 to the 3 on the card until the
// file "finish" appears. Then it takes as many away again, so the sum is 7 unless something was
// lost.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <source_location>
#include <vector>

namespace {

void check(cl_int status, std::source_location place = std::source_location::current()) {
  if (status == CL_SUCCESS) return;
  throw std::runtime_error("error " + std::to_string(status) + " in line " +
                           std::to_string(place.line()));
}

// For the calls that give their status through their last argument.
template <class Function, class... Arguments>
auto create(Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto made = function(arguments..., &status);
  check(status);
  return made;
}

void loop(cl_command_queue queue, cl_kernel kernel, const std::array<cl_mem, 3>& buffers) {
  const auto write_to = [&](const cl_mem& result) {
    check(clSetKernelArg(kernel, 2, sizeof(cl_mem), static_cast<const void*>(&result)));
  };
  write_to(buffers[0]);
  std::ofstream("ready-cl").close();
  int second = 4;
  while (!std::filesystem::exists("finish")) {
    for (int queued = 0; queued < 4; ++queued, second -= 4) {
      check(clEnqueueTask(queue, kernel, 0, nullptr, nullptr));
    }
    check(clFinish(queue));
  }
  check(clEnqueueWriteBuffer(queue, buffers[1], CL_TRUE, 0, sizeof second, &second, 0, nullptr,
                             nullptr));
  write_to(buffers[2]);
}

int add_on(cl_device_id device, const std::vector<unsigned char>& image, bool loops) {
  cl_context context = create(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  cl_command_queue queue = create(clCreateCommandQueue, context, device, 0);
  const unsigned char* bytes = image.data();
  const std::size_t size = image.size();
  cl_program program =
      create(clCreateProgramWithBinary, context, 1, &device, &size, &bytes, nullptr);
  cl_kernel kernel = create(clCreateKernel, program, "vadd");

  std::array values{3, 4, 0};
  std::array<cl_mem, 3> buffers{};
  for (cl_uint i = 0; i < buffers.size(); ++i) {
    buffers.at(i) = create(clCreateBuffer, context, CL_MEM_READ_WRITE, sizeof(int), nullptr);
    check(clSetKernelArg(kernel, i, sizeof(cl_mem), static_cast<void*>(&buffers.at(i))));
    check(clEnqueueWriteBuffer(queue, buffers.at(i), CL_TRUE, 0, sizeof(int), &values.at(i), 0,
                               nullptr, nullptr));
  }
  const int length = 1;
  check(clSetKernelArg(kernel, 3, sizeof length, &length));
  if (loops) loop(queue, kernel, buffers);
  check(clEnqueueTask(queue, kernel, 0, nullptr, nullptr));
  check(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof(int), &values[2], 0, nullptr,
                            nullptr));

  for (cl_mem buffer : buffers) clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return values[2];
}

}  // namespace

int main(int argc, char** argv) try {
  std::ifstream file(argc > 1 ? argv[1] : "", std::ios::binary);
  const std::vector<unsigned char> image(std::istreambuf_iterator<char>(file), {});
  cl_platform_id platform = nullptr;
  check(clGetPlatformIDs(1, &platform, nullptr));
  std::array<cl_device_id, 8> devices{};
  cl_uint count = 0;
  check(
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, devices.size(), devices.data(), &count));
  const int sum = add_on(devices[0], image, argc > 2);
  std::cout << "devices " << count << ", sum " << sum << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "opencl-probe: " << error.what() << '\n';
  return 1;
}
