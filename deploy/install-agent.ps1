<#
.SYNOPSIS
Installs the agent with the CuPy that suits this machine, logs in, and schedules a daily run.
It asks nothing, and running it again upgrades.

.DESCRIPTION
The daily run keeps the proxy and driver variables, such as HTTPS_PROXY, that are set now.
By default Windows runs no script; -ExecutionPolicy Bypass allows this one call.

.EXAMPLE
$env:GPUAGENT_TOKEN = Get-Content token.txt
powershell -ExecutionPolicy Bypass -File deploy\install-agent.ps1 https://gpuboard.example -Label room=B12,rack=4
#>

#Requires -RunAsAdministrator
param(
    [Parameter(Mandatory)] [string] $Server,
    # A checkout, wheel or git+https:// URL. The default is the checkout of this script.
    [string] $Source,
    # Install from this folder alone, without the internet.
    [string] $Wheels,
    [string] $Prefix = "$env:ProgramFiles\gpuagent",
    [string] $Name,
    [string[]] $Label = @(),
    [string] $CaFile
)
$ErrorActionPreference = 'Stop'

function Invoke-Checked {
    $program, $arguments = $args
    & $program @($arguments)
    if ($LASTEXITCODE) { throw "$program failed with exit code $LASTEXITCODE" }
}

function Find-Python {
    # Windows PowerShell turns a probe's complaint on stderr into an error.
    $ErrorActionPreference = 'SilentlyContinue'
    # The task's account cannot read a Python in someone's profile. Python compares the paths itself,
    # because PowerShell may read a user's name back in another code page.
    $probe = 'import sys; from pathlib import Path; sys.version_info >= (3, 13) and ' +
        'not Path(sys.base_prefix).is_relative_to(Path.home()) and print(sys.executable)'
    # Python 3.13 comes first, because the CuPy for Kepler cards stops there.
    $found = @(foreach ($version in '-3.13', '-3.15', '-3.14') { py $version -c $probe 2>$null })
    $found += python -c $probe 2>$null
    $found | Where-Object { $_ } | Select-Object -First 1
}

# Leaves a path to the system, administrators and the task's account (LOCAL SERVICE).
function Protect-Path($Path, $TaskRights, $Inheritance = '') {
    Invoke-Checked icacls $Path /q /inheritance:r /grant:r `
        "*S-1-5-18:${Inheritance}F" "*S-1-5-32-544:${Inheritance}F" "*S-1-5-19:$Inheritance$TaskRights"
}

# Saves what decides whether the agent reaches the server and the cards, and takes up what was saved before.
function Sync-Environment($File) {
    $kept = '^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|OCL_ICD_\w+)$'
    if (-not (Test-Path -LiteralPath $File)) { New-Item -ItemType File $File | Out-Null }
    # A proxy's address may hold a password.
    Protect-Path $File R
    $variables = @{}
    foreach ($line in @(Get-Content -LiteralPath $File -Encoding Oem) -match '=') {
        $variable, $value = $line -split '=', 2
        $variables[$variable] = $value
    }
    foreach ($given in Get-ChildItem Env: | Where-Object Name -Match $kept) {
        $variables[$given.Name] = $given.Value
        Write-Host "The daily run keeps $($given.Name), in $File."
    }
    $variables.Keys | ForEach-Object { [Environment]::SetEnvironmentVariable($_, $variables[$_]) }
    # cmd reads it, in this code page.
    $variables.Keys | ForEach-Object { "$_=$($variables[$_])" } | Set-Content -LiteralPath $File -Encoding Oem
}

if (-not $env:GPUAGENT_TOKEN) { throw 'Set GPUAGENT_TOKEN to a submit token.' }
if (-not $Source) { $Source = Split-Path $PSScriptRoot }
if ($Wheels) {
    $Source = (Get-Item (Join-Path $Wheels 'gpuboard-*.whl')).FullName
    if (@($Source).Count -ne 1 -or -not $Source) { throw "$Wheels must hold exactly one gpuboard wheel." }
    $env:PIP_FIND_LINKS = $env:UV_FIND_LINKS = ([Uri](Convert-Path $Wheels)).AbsoluteUri
    $env:PIP_NO_INDEX = $env:UV_OFFLINE = '1'
}

$Prefix = (New-Item -ItemType Directory -Force $Prefix).FullName
Sync-Environment (Join-Path $Prefix 'environment.txt')

$venv = Join-Path $Prefix 'venv'
$agent = Join-Path $venv 'Scripts\gpuagent.exe'
$python = Find-Python
# Packages that were built for one Python do not load in another.
$version = Get-Content (Join-Path $venv 'pyvenv.cfg') -ErrorAction SilentlyContinue
$isNewEnough = $version -match '^version(_info)? = 3\.(1[3-9]|[2-9]\d)'
if ($python) {
    if (-not $isNewEnough) { Invoke-Checked $python -m venv --clear $venv }
    Invoke-Checked (Join-Path $venv 'Scripts\python.exe') -m ensurepip
    Invoke-Checked (Join-Path $venv 'Scripts\python.exe') -m pip install --quiet --upgrade $Source
} elseif (Get-Command uv -ErrorAction SilentlyContinue) {
    # By default uv keeps its Pythons in the installing user's profile, and links to files there.
    $env:UV_PYTHON_INSTALL_DIR = Join-Path $Prefix 'python'
    $env:UV_LINK_MODE = 'copy'
    if (-not $isNewEnough) { Invoke-Checked uv venv --quiet --clear --python 3.13 $venv }
    # Offline, uv would still choose versions from an index that it remembers.
    $index = @(if ($Wheels) { '--no-index' })
    Invoke-Checked uv pip install --quiet @index --python $venv --reinstall-package gpuboard $Source
} else {
    throw 'Install Python 3.13 or later for all users, or uv, which fetches one.'
}

# The home holds the token.
$env:GPUAGENT_HOME = Join-Path $Prefix 'home'
New-Item -ItemType Directory -Force $env:GPUAGENT_HOME | Out-Null
Protect-Path $env:GPUAGENT_HOME M '(OI)(CI)'

# Whatever is still wrong after this is reported by the last lines of this script.
& $agent doctor --install-cupy | Out-Null

$login = @('login', $Server)
if ($CaFile) { $login += '--ca-file', $CaFile }
Invoke-Checked $agent @login

$configure = @('configure')
if ($Name) { $configure += '--name', $Name }
# Through -File, a list arrives as one string.
foreach ($assignment in $Label -split ',(?=[^,=]+=)') { $configure += '--label', $assignment }
Invoke-Checked $agent @configure

Copy-Item -LiteralPath (Join-Path $PSScriptRoot 'gpuagent.cmd') $Prefix -Force
$command = "`"$Prefix\gpuagent.cmd`" submit --scheduled > `"$env:GPUAGENT_HOME\last-run.log`" 2>&1"
$task = @{
    TaskName  = 'gpuagent'
    Action    = New-ScheduledTaskAction -Execute cmd.exe -Argument "/d /s /c `"$command`""
    Trigger   = New-ScheduledTaskTrigger -Daily -At 02:00 -RandomDelay (New-TimeSpan -Hours 3)
    Principal = New-ScheduledTaskPrincipal -UserId 'S-1-5-19' -LogonType ServiceAccount
    # A task's default priority is below normal, which would slow what is measured.
    Settings  = New-ScheduledTaskSettingsSet -StartWhenAvailable -Priority 4 -ExecutionTimeLimit (New-TimeSpan -Hours 2)
}
Register-ScheduledTask @task -Force | Out-Null

& $agent doctor
exit $LASTEXITCODE
