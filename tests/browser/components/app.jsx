// One page for each component library, picked by the address's query.

import * as Mui from "@mui/material";
import { Accordion, Checkbox, Dialog, DropdownMenu, RadioGroup, Select, Slider, Switch, Tabs, Toggle } from "radix-ui";
import { useState } from "react";
import { createRoot } from "react-dom/client";

function MuiPage() {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Mui.Tabs value={0}>
        <Mui.Tab label="Open" />
        <Mui.Tab label="Done" disabled />
      </Mui.Tabs>
      <Mui.Stack>
        <Mui.TextField label="Email" required error helperText="Not an address" defaultValue="ann" />
        <Mui.TextField label="Notes" multiline />
        <Mui.TextField label="Plan" select defaultValue="pro">
          <Mui.MenuItem value="free">Free</Mui.MenuItem>
          <Mui.MenuItem value="pro">Pro</Mui.MenuItem>
        </Mui.TextField>
        <Mui.Autocomplete options={["Oslo"]} renderInput={(params) => <Mui.TextField {...params} label="City" />} />
        <Mui.FormControlLabel label="Agree" control={<Mui.Checkbox defaultChecked />} />
        <Mui.FormControlLabel label="Dark" control={<Mui.Switch />} />
        <Mui.RadioGroup defaultValue="a">
          <Mui.FormControlLabel value="a" label="Post" control={<Mui.Radio />} />
        </Mui.RadioGroup>
        <Mui.Slider aria-label="Volume" defaultValue={30} />
        <Mui.Collapse in={false}>Payment failed</Mui.Collapse>
        <Mui.Button onClick={() => setOpen(true)}>Edit</Mui.Button>
      </Mui.Stack>
      <Mui.Dialog open={isOpen}>
        <Mui.DialogTitle>Edit customer</Mui.DialogTitle>
        <Mui.DialogContent>
          <Mui.Stack>
            <Mui.TextField label="Name" defaultValue="Ann" />
            <Mui.TextField label="Tier" select defaultValue="gold">
              <Mui.MenuItem value="gold">Gold</Mui.MenuItem>
              <Mui.MenuItem value="tin">Tin</Mui.MenuItem>
            </Mui.TextField>
          </Mui.Stack>
        </Mui.DialogContent>
        <Mui.DialogActions>
          <Mui.Button>Cancel</Mui.Button>
          <Mui.Button disabled>Save</Mui.Button>
        </Mui.DialogActions>
      </Mui.Dialog>
    </>
  );
}

const KNOB = { display: "block", width: 16, height: 16 };

function RadixPage() {
  return (
    <form>
      <Tabs.Root defaultValue="a">
        <Tabs.List>
          <Tabs.Trigger value="a">Account</Tabs.Trigger>
          <Tabs.Trigger value="b">Billing</Tabs.Trigger>
        </Tabs.List>
        <Tabs.Content value="a">Your account</Tabs.Content>
        <Tabs.Content value="b">Your bills</Tabs.Content>
      </Tabs.Root>
      <p>
        <Checkbox.Root id="all" checked="indeterminate" style={KNOB} />
        <label htmlFor="all">All</label>
      </p>
      <p>
        <label>
          <Switch.Root defaultChecked style={KNOB} />
          Wifi
        </label>
      </p>
      <RadioGroup.Root defaultValue="s" aria-label="Size">
        <RadioGroup.Item value="s" aria-label="Small" style={KNOB} />
      </RadioGroup.Root>
      <Slider.Root defaultValue={[40]} style={{ ...KNOB, position: "relative", width: 200 }}>
        <Slider.Thumb aria-label="Zoom" style={KNOB} />
      </Slider.Root>
      <Toggle.Root defaultPressed>Bold</Toggle.Root>
      <Select.Root defaultValue="tea">
        <Select.Trigger aria-label="Drink">
          <Select.Value />
        </Select.Trigger>
        <Select.Portal>
          <Select.Content>
            <Select.Item value="tea">
              <Select.ItemText>Tea</Select.ItemText>
            </Select.Item>
          </Select.Content>
        </Select.Portal>
      </Select.Root>
      <Accordion.Root type="single">
        <Accordion.Item value="a">
          <Accordion.Header>
            <Accordion.Trigger>Shipping</Accordion.Trigger>
          </Accordion.Header>
          <Accordion.Content>Free</Accordion.Content>
        </Accordion.Item>
      </Accordion.Root>
      <DropdownMenu.Root>
        <DropdownMenu.Trigger>More</DropdownMenu.Trigger>
        <DropdownMenu.Portal>
          <DropdownMenu.Content>
            <DropdownMenu.Item>Copy</DropdownMenu.Item>
            <DropdownMenu.Item disabled>Paste</DropdownMenu.Item>
          </DropdownMenu.Content>
        </DropdownMenu.Portal>
      </DropdownMenu.Root>
      <Dialog.Root>
        <Dialog.Trigger>Edit</Dialog.Trigger>
        <Dialog.Portal>
          <Dialog.Overlay style={{ position: "fixed", inset: 0 }} />
          <Dialog.Content style={{ position: "fixed", inset: "30%" }}>
            <Dialog.Title>Profile</Dialog.Title>
            <Dialog.Close>Close</Dialog.Close>
          </Dialog.Content>
        </Dialog.Portal>
      </Dialog.Root>
    </form>
  );
}

createRoot(document.querySelector("main")).render(location.search === "?mui" ? <MuiPage /> : <RadixPage />);
