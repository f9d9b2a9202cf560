"""The Vulkan side of the viewer: a compute shader renders into host-visible memory."""

import struct

import vulkan as vk

STORAGE, COMPUTE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_SHADER_STAGE_COMPUTE_BIT
FRAME = struct.Struct("IIf")
WORKGROUP_SIZE = 8


class Canvas:
    """Nested structures are kept in variables, or the `vulkan` package frees them too early."""

    def __init__(self, width, height):
        self.size, self.pipeline = (width, height), None
        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 2, 0))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        gpu = vk.vkEnumeratePhysicalDevices(instance)[0]
        families = enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(gpu))
        family = next(n for n, entry in families if entry.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        self.device = vk.vkCreateDevice(gpu, vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue]), None)
        self.queue = vk.vkGetDeviceQueue(self.device, family, 0)
        self.pool = self.create_object("CommandPool", queueFamilyIndex=family)
        request = vk.VkCommandBufferAllocateInfo(commandPool=self.pool, commandBufferCount=1)
        self.commands = vk.vkAllocateCommandBuffers(self.device, request)[0]
        self.bind_pixel_buffer(self.create_pixel_buffer(gpu, 4 * width * height))

    def create_object(self, kind, **fields):
        create_info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        return getattr(vk, f"vkCreate{kind}")(self.device, create_info, None)

    def create_pixel_buffer(self, gpu, size):
        buffer = self.create_object(
            "Buffer", size=size, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        )
        requirements = vk.vkGetBufferMemoryRequirements(self.device, buffer)
        memories = vk.vkGetPhysicalDeviceMemoryProperties(gpu)
        host = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        allowed = [
            n for n in range(memories.memoryTypeCount) if requirements.memoryTypeBits >> n & 1
        ]
        kind = next(n for n in allowed if memories.memoryTypes[n].propertyFlags & host == host)
        request = vk.VkMemoryAllocateInfo(allocationSize=requirements.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(self.device, request, None)
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        self.pixels = vk.vkMapMemory(self.device, memory, 0, size, 0)
        self.pixels[:] = bytes(size)
        return vk.VkDescriptorBufferInfo(buffer, 0, size)

    def bind_pixel_buffer(self, pixels):
        binding = vk.VkDescriptorSetLayoutBinding(0, STORAGE, 1, COMPUTE)
        layouts = [self.create_object("DescriptorSetLayout", pBindings=[binding])]
        constants = [vk.VkPushConstantRange(COMPUTE, 0, FRAME.size)]
        self.layout = self.create_object(
            "PipelineLayout", pSetLayouts=layouts, pPushConstantRanges=constants
        )
        sizes = [vk.VkDescriptorPoolSize(STORAGE, 1)]
        pool = self.create_object("DescriptorPool", maxSets=1, pPoolSizes=sizes)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        self.set = vk.vkAllocateDescriptorSets(self.device, request)[0]
        write = vk.VkWriteDescriptorSet(
            dstSet=self.set, descriptorCount=1, descriptorType=STORAGE, pBufferInfo=[pixels]
        )
        vk.vkUpdateDescriptorSets(self.device, 1, [write], 0, None)

    def swap_shader(self, spirv):
        """No frame is in flight, because `render_frame` waits for each."""
        module = self.create_object("ShaderModule", codeSize=len(spirv), pCode=spirv)
        stage = vk.VkPipelineShaderStageCreateInfo(stage=COMPUTE, module=module, pName="main")
        create_info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.layout)
        old = self.pipeline
        self.pipeline = vk.vkCreateComputePipelines(self.device, None, 1, [create_info], None)[0]
        vk.vkDestroyShaderModule(self.device, module, None)
        if old:
            vk.vkDestroyPipeline(self.device, old, None)

    def render_frame(self, seconds):
        """Return the frame as RGBA bytes. It is black until there is a shader."""
        if self.pipeline:
            vk.vkResetCommandPool(self.device, self.pool, 0)
            self.record_commands(vk.ffi.from_buffer(FRAME.pack(*self.size, seconds)))
            submission = vk.VkSubmitInfo(pCommandBuffers=[self.commands])
            vk.vkQueueSubmit(self.queue, 1, [submission], None)
            vk.vkQueueWaitIdle(self.queue)
        return bytes(self.pixels)

    def record_commands(self, frame):
        commands, point = self.commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        vk.vkCmdBindPipeline(commands, point, self.pipeline)
        vk.vkCmdBindDescriptorSets(commands, point, self.layout, 0, 1, [self.set], 0, None)
        vk.vkCmdPushConstants(commands, self.layout, COMPUTE, 0, FRAME.size, frame)
        vk.vkCmdDispatch(commands, *(side // WORKGROUP_SIZE for side in self.size), 1)
        visible = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
        )
        stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(commands, *stages, 0, 1, [visible], 0, None, 0, None)
        vk.vkEndCommandBuffer(commands)
