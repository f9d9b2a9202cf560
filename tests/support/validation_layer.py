"""Asks the Khronos validation layer whether a vertex and a fragment shader's interfaces match."""

import contextlib
import re

import vulkan as vk

# Older layers have names for these messages, and newer ones the numbers of valid-usage rules.
_INTERFACE_ERROR = r"InputNotProduced|InterfaceTypeMismatch|RuntimeSpirv-\w+-(08743|07754|06817)"
# An error that is fatal within one stage, such as a missing descriptor, would skip the matching.
# Every pipeline has an invalid topology instead, so that none reaches the driver.
_FATAL_ERROR = r"InputAssemblyStateCreateInfo|ShaderModuleCreateInfo|InconsistentSpirv"


@contextlib.contextmanager
def open_interface_validator():
    """Yield a function of two SPIR-V modules that returns the layer's interface errors."""
    messages = []

    def record_message(severity, kind, data, _):
        name, text = (vk.ffi.string(s).decode() for s in (data.pMessageIdName, data.pMessage))
        if "Vertex shader consumes" not in text:  # the pipeline has no vertex attributes
            messages.append(name)
        return re.search(_FATAL_ERROR, name) is not None

    instance = vk.vkCreateInstance(
        vk.VkInstanceCreateInfo(
            pApplicationInfo=vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 2, 0)),
            ppEnabledLayerNames=["VK_LAYER_KHRONOS_validation"],
            ppEnabledExtensionNames=["VK_EXT_debug_utils"],
        ),
        None,
    )
    queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1.0])
    physical_device = vk.vkEnumeratePhysicalDevices(instance)[0]
    features = vk.vkGetPhysicalDeviceFeatures(physical_device)
    device_info = vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue], pEnabledFeatures=features)
    device = vk.vkCreateDevice(physical_device, device_info, None)
    layout = vk.vkCreatePipelineLayout(device, vk.VkPipelineLayoutCreateInfo(), None)
    render_pass_info = vk.VkRenderPassCreateInfo(pSubpasses=[vk.VkSubpassDescription()])
    render_pass = vk.vkCreateRenderPass(device, render_pass_info, None)
    messenger_info = vk.VkDebugUtilsMessengerCreateInfoEXT(
        messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        pfnUserCallback=record_message,
    )
    create_messenger = vk.vkGetInstanceProcAddr(instance, "vkCreateDebugUtilsMessengerEXT")
    destroy_messenger = vk.vkGetInstanceProcAddr(instance, "vkDestroyDebugUtilsMessengerEXT")

    def find_interface_errors(vertex, fragment):
        modules = [
            vk.vkCreateShaderModule(
                device, vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code), None
            )
            for code in (vertex, fragment)
        ]
        bits = vk.VK_SHADER_STAGE_VERTEX_BIT, vk.VK_SHADER_STAGE_FRAGMENT_BIT
        stages = [
            vk.VkPipelineShaderStageCreateInfo(stage=bit, module=module, pName="main")
            for bit, module in zip(bits, modules, strict=True)
        ]
        vertex_input = vk.VkPipelineVertexInputStateCreateInfo()
        assembly = vk.VkPipelineInputAssemblyStateCreateInfo(
            topology=vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST, primitiveRestartEnable=True
        )
        rasterization = vk.VkPipelineRasterizationStateCreateInfo(lineWidth=1)
        multisample = vk.VkPipelineMultisampleStateCreateInfo(rasterizationSamples=1)
        viewport = vk.VkPipelineViewportStateCreateInfo(
            pViewports=[vk.VkViewport(width=1, height=1)], pScissors=[vk.VkRect2D()]
        )
        info = vk.VkGraphicsPipelineCreateInfo(
            pStages=stages,
            pVertexInputState=vertex_input,
            pInputAssemblyState=assembly,
            pViewportState=viewport,
            pRasterizationState=rasterization,
            pMultisampleState=multisample,
            layout=layout,
            renderPass=render_pass,
        )
        messages.clear()
        with contextlib.suppress(vk.VkError, KeyError):
            vk.vkCreateGraphicsPipelines(device, None, 1, [info], None)
        for module in modules:
            vk.vkDestroyShaderModule(device, module, None)
        return [message for message in messages if re.search(_INTERFACE_ERROR, message)]

    messenger = create_messenger(instance, messenger_info, None)
    yield find_interface_errors
    destroy_messenger(instance, messenger, None)
    vk.vkDestroyRenderPass(device, render_pass, None)
    vk.vkDestroyPipelineLayout(device, layout, None)
    vk.vkDestroyDevice(device, None)
    vk.vkDestroyInstance(instance, None)
